// Keeps the elements marked `data-live` up to date: when the event log grows, the page is fetched again and only
// what differs is changed.
"use strict";
addEventListener("DOMContentLoaded", () => {
  if (!document.querySelector('[data-live=""]')) return;
  const LEAST_REST = 700, REST_PER_WORK = 10, USUAL_SECONDS = 30, PATIENCE = 20000;
  // Rows must not move under the pointer of someone who is choosing among them.
  const KEPT = "dialog[open], [data-keep], input:not([type=hidden]), select, textarea, table:has(td.choose :checked)";
  const pulse = document.getElementById("pulse"), stale = document.getElementById("stale");
  let seq = document.body.dataset.seq, stream, timer, isFetching = false, hasNews = false, notBefore = 0;
  let freshAt = new Date();

  const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
  const isAlike = (old, fresh) => old.nodeName === fresh.nodeName && idOf(old) === idOf(fresh);
  const idOf = (node) => node.getAttribute?.("id") ?? null;
  const isInUse = (node) => isSelected(node) || node.matches?.("dialog[open], :has(dialog[open], .choose :checked)");

  function morph(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
      return;
    }
    if (old.matches(KEPT) || old.isEqualNode(fresh)) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
      if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else old.removeAttribute(name);
    }
    const wanted = new Set([...fresh.children].map(idOf)), byId = new Map([...old.children].map((one) => [idOf(one), one]));
    let at = old.firstChild;
    const pass = () => {
      const gone = at;
      at = at.nextSibling;
      if (!isInUse(gone)) gone.remove();
    };
    for (const next of [...fresh.childNodes]) {
      while (at && idOf(at) && !wanted.has(idOf(at))) pass();
      const known = idOf(next) ? byId.get(idOf(next)) : at;
      if (!known || !isAlike(known, next)) {
        old.insertBefore(next, at);
        continue;
      }
      // Moving a node would drop its focus and selection, so what stands before it goes instead.
      while (at && at !== known && known.parentNode === old && at.compareDocumentPosition(known) & 4) pass();
      if (at === known) at = at.nextSibling;
      else old.insertBefore(known, at);
      morph(known, next);
    }
    while (at) pass();
  }

  function report(trouble) {
    pulse.textContent = trouble ? "Not live" : "Live";
    pulse.className = `pulse ${trouble ? "warn" : "good"}`;
    stale.hidden = !trouble;
    if (trouble) stale.lastChild.textContent = `${trouble} This page is as it was at ${freshAt.toLocaleTimeString()}.`;
  }

  async function refresh() {
    if (document.hidden) return;
    const began = performance.now();
    [isFetching, hasNews] = [true, false];
    let seconds = 3;
    try {
      const reply = await fetch(location.href, { headers: { "tockd-live": "1" }, signal: AbortSignal.timeout(PATIENCE) });
      if (reply.ok) {
        const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
        for (const region of document.querySelectorAll("[data-live]")) {
          const twin = fresh.getElementById(region.id);
          if (twin) morph(region, twin);
        }
        [document.title, seq, freshAt, seconds] = [fresh.title, fresh.body.dataset.seq, new Date(), usualSeconds()];
        report(null);
        listen();
        dispatchEvent(new Event("tockd:refreshed"));
      } else {
        const known = { 401: "Your session has ended; reload to log in.", 404: "What this page shows is gone." };
        report(known[reply.status] ?? "The scheduler cannot answer.");
        if (reply.status in known) seconds = USUAL_SECONDS;
      }
    } catch {
      report("The scheduler does not answer.");
    }
    isFetching = false;
    notBefore = performance.now() + Math.min(PATIENCE, Math.max(LEAST_REST, REST_PER_WORK * (performance.now() - began)));
    plan(hasNews ? 0 : seconds);
  }

  // Clocks and progress move without any event.
  const usualSeconds = () => Number(document.querySelector("[data-every]")?.dataset.every ?? USUAL_SECONDS);

  function plan(seconds) {
    if (!seconds) hasNews = true;
    if (isFetching) return;
    clearTimeout(timer);
    timer = setTimeout(refresh, Math.max(seconds * 1000, notBefore - performance.now()));
  }

  function listen() {
    if (document.hidden || (stream && stream.readyState !== EventSource.CLOSED)) return;
    stream = new EventSource(`${document.documentElement.dataset.root}live`);
    stream.onmessage = ({ data }) => data !== seq && plan(0);
    stream.onerror = () => {
      stream.close();
      plan(1);
    };
  }

  // A browser allows a host six connections, so a tab that is not in view gives its own back.
  document.addEventListener("visibilitychange", () => (document.hidden ? stream?.close() : plan(0)));
  report(null);
  listen();
  plan(usualSeconds());
});
