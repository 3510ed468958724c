"""What the made-up shop's jobs do. While the demo plays their history, they move its clock instead of taking time."""

import mmap
import os
import random
import time

GREEN, YELLOW, DIM, PLAIN = "\x1b[32m", "\x1b[33m", "\x1b[2m", "\x1b[0m"


def step(doing: str, seconds: float) -> None:
    print(f"{doing} {DIM}for {os.environ['TOCKD_DATE']}{PLAIN}")
    _take(seconds * _luck(doing).lognormvariate(0, 0.18))
    print(f"{GREEN}done{PLAIN}")


def load_orders() -> dict[str, int]:
    luck = _luck(f"orders {os.environ['TOCKD_ATTEMPT']}")
    if os.path.exists("shop-is-down") or (os.environ["TOCKD_ATTEMPT"] == "1" and luck.random() < 0.15):
        _take(30)
        raise TimeoutError("the web shop did not answer within 30 s")
    orders = luck.randrange(3000, 5200)
    step(f"Loading {orders:,} orders", orders / 14)
    return {"orders": orders}


def post_to_ledger() -> None:
    if os.path.exists("ledger-is-locked"):
        _take(45)
        print(f"{YELLOW}warning{PLAIN} the ledger is busy; tried 3 times")
        raise RuntimeError("the ledger is locked by another session")
    step("Posting vouchers", 110)


def resize_photo() -> None:
    photo = os.environ["PARAM_PHOTO"]
    if photo.endswith("7.jpg"):
        raise ValueError(f"{photo} is cut short")
    step(f"Resizing {photo}", 3)


def rebuild_search() -> None:
    luck = _luck("search")
    for page in range(1, 1801):
        word = f"{YELLOW}slow{PLAIN}" if luck.random() < 0.12 else f"{GREEN}ok{PLAIN}  "
        print(
            f"{DIM}{time.strftime('%X')}{PLAIN} {word} page {page} of 1800: {luck.randrange(180, 250)} items",
            flush=True,
        )
        time.sleep(1 if page > 20 else 0)


def _luck(subject: str) -> random.Random:
    return random.Random(f"{os.environ['TOCKD_DATE']} {subject}")


def _take(seconds: float) -> None:
    if not os.path.exists("clock"):
        time.sleep(min(seconds / 50, 3))
        return
    with open("clock", "r+b") as file, mmap.mmap(file.fileno(), 8) as shared, memoryview(shared).cast("q") as clock:
        clock[0] += round(seconds * 1e6)
