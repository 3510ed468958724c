"""Takes one attempt's output: masks secrets in it, logs it, and keeps it if another step reads it."""

from tockd.logs.files import log_path
from tockd.logs.masking import Masker
from tockd.logs.writer import LogWriter
from tockd.worker.attempt import Ending, Order
from tockd.worker.caller import MAX_RESULT_BYTES, with_output


class Masks:
    """The engine sends the site's secrets only when they have changed."""

    def __init__(self) -> None:
        self._of_site: frozenset[str] = frozenset()
        self._masker: Masker | None = None

    def for_order(self, order: Order) -> Masker | None:
        if "masks" in order:
            self._of_site = frozenset(order["masks"])
            self._masker = Masker(self._of_site) if self._of_site else None
        own = order.get("own_masks", ())
        return self._masker if self._of_site.issuperset(own) else Masker(self._of_site.union(own))


class Recorder:
    def __init__(self, order: Order, run_id: int) -> None:
        self._log = LogWriter(log_path(order["logs"], run_id, order["attempt"]), order["log_limit"])
        self._masker: Masker | None = order["masker"]
        self._streams = [self._masker.stream(), self._masker.stream()] if self._masker else []
        self._kept = bytearray() if "capture" in order else None

    def write(self, data: bytes, is_apart: bool = False) -> None:
        """`is_apart`: it is standard error, in a pipe of its own."""
        if self._kept is not None and not is_apart and len(self._kept) <= MAX_RESULT_BYTES:
            self._kept += data
        if data := self._streams[is_apart].feed(data) if self._streams else data:
            self._log.write(data)

    def add_output_to(self, ending: Ending) -> None:
        if self._kept is not None:
            # One character for each byte while it is too long, so that the limit is seen to be passed.
            text = self._kept.decode("latin-1" if len(self._kept) > MAX_RESULT_BYTES else "utf-8", "surrogateescape")
            ending |= with_output(ending, text)
            if self._masker and "output" in ending:
                ending["output"] = self._masker.text(ending["output"])

    def close(self) -> str | None:
        """Returns a warning if anything is missing from the log."""
        for stream in self._streams:
            if rest := stream.flush():
                self._log.write(rest)
        return self._log.close()
