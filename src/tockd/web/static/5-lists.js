// Copying a secret, waiting for a slow forecast, and searching on through the audit trail.
"use strict";
{
  addEventListener("click", async ({ target }) => {
    if (!target.matches("[data-copies]")) return;
    const field = target.previousElementSibling;
    field.select();
    await navigator.clipboard?.writeText(field.value);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
  });

  const fetched = async (address) => {
    const reply = await fetch(address, { headers: { "tockd-live": "1" } }).catch(() => null);
    return reply?.ok ? new DOMParser().parseFromString(await reply.text(), "text/html") : null;
  };

  addEventListener("DOMContentLoaded", async () => {
    for (let rest = 150, note; (note = document.querySelector("[data-awaited]")); rest = Math.min(rest * 1.5, 1500)) {
      await new Promise((done) => setTimeout(done, rest));
      const fresh = (await fetched(location.href))?.getElementById(note.dataset.awaited);
      if (!fresh) return location.reload(); // to show the error
      if (!fresh.querySelector("[data-awaited]")) document.getElementById(note.dataset.awaited).replaceWith(fresh);
    }
    const onward = document.querySelector("[data-onward]");
    for (let left = 200; onward && left; left--) {
      onward.textContent = "Looking further back…";
      const further = (await fetched(onward.href))?.querySelector("[data-onward]");
      if (!further) return location.replace(onward.href);
      onward.href = further.getAttribute("href");
    }
    if (onward) onward.textContent = "Look further back";
  });
}
