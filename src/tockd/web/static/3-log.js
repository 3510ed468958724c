// Follows a log that grows, and pages through a long one. The page holds only so many pieces at a time.
"use strict";
{
  const MOST_PIECES = 40, MOST_BYTES = 2e6, POLL = 600;
  const piecesOf = (log) => [...log.querySelectorAll("[data-start]")];
  const buttonOf = (log, name) => log.querySelector(`[data-log=${name}]`);
  const isAtEnd = (log) => log.scrollTop > -8;
  let isBusy = false;

  async function load(log, how) {
    const held = piecesOf(log), [first, last] = [held[0].dataset, held.at(-1).dataset];
    const query = {
      earlier: `before=${first.start}`,
      later: `start=${last.end}`,
      follow: `start=${last.end}&follow=true`,
      start: "start=0",
      end: "start=0&follow=true",
    }[how];
    const reply = await fetch(`${log.dataset.source}?${query}`, { headers: { "tockd-live": "1" }, signal: AbortSignal.timeout(20000) });
    if (!reply.ok) return;
    const piece = await reply.json(), fromTop = log.scrollHeight + log.scrollTop;
    if (how === "follow" && !mayFollow(log)) return;
    const span = document.createElement("span"), unfinished = log.querySelector(".unfinished");
    Object.assign(span.dataset, { start: piece.start, end: piece.end });
    span.innerHTML = piece.lines; // escaped by the server
    if (how === "earlier") {
      held[0].before(span);
      if (held.length >= MOST_PIECES) {
        const height = log.scrollHeight, top = log.scrollTop;
        held.at(-1).remove();
        unfinished.replaceChildren();
        buttonOf(log, "later").hidden = false;
        log.scrollTop = top + height - log.scrollHeight;
      }
    } else {
      const joins = (how === "later" || how === "follow") && piece.start === Number(last.end);
      if (!joins) for (const old of held) old.remove();
      if (!joins || piece.end > piece.start) unfinished.before(span);
      unfinished.innerHTML = piece.unfinished;
      const isBehind = piece.end < piece.size && !piece.unfinished;
      log.toggleAttribute("data-growing", piece.may_grow || isBehind);
      buttonOf(log, "later").hidden = !isBehind || how === "follow" || how === "end";
      log.scrollTop = { later: fromTop - log.scrollHeight, start: -log.scrollHeight }[how] ?? 0;
      for (const old of piecesOf(log)) if (piece.end - old.dataset.start > MOST_BYTES) old.remove();
    }
    buttonOf(log, "earlier").hidden = piecesOf(log)[0].dataset.start === "0";
  }

  // Whoever has scrolled up or is selecting is reading, and nothing moves until they are done.
  function mayFollow(log) {
    const isSelecting = !getSelection().isCollapsed && getSelection().containsNode(log, true);
    return isAtEnd(log) && !isSelecting && buttonOf(log, "later").hidden;
  }

  let queue = Promise.resolve();
  const inTurn = (log, how) => (queue = queue.then(() => load(log, how)).catch(() => {}));

  addEventListener("click", ({ target }) => {
    const button = target.closest("[data-log]");
    if (button) inTurn(button.closest(".terminal").querySelector(".log"), button.dataset.log);
  });

  setInterval(async () => {
    const log = document.querySelector(".log[data-growing]");
    if (!log || isBusy || document.hidden || !mayFollow(log)) return;
    isBusy = true;
    await inTurn(log, "follow");
    isBusy = false;
  }, POLL);

  addEventListener("DOMContentLoaded", () => {
    const graph = document.querySelector(".graph"), box = graph?.querySelector("[aria-current]");
    if (box) graph.scrollLeft = box.getBoundingClientRect().x - graph.getBoundingClientRect().x - graph.clientWidth / 2 + 82;
  });
}
