// Theme, keys, dialogs and forms. Everything listens on the document, so parts of a page can be replaced.
"use strict";
{
  const root = document.documentElement;
  const one = (selector) => document.querySelector(selector);
  if (localStorage.tockdTheme) root.dataset.theme = localStorage.tockdTheme;

  const switchTheme = () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
    if (root.dataset.theme !== usual) localStorage.tockdTheme = root.dataset.theme;
    else localStorage.removeItem("tockdTheme");
  };

  addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    if ("opens" in button.dataset) document.getElementById(button.dataset.opens).showModal();
    if ("closes" in button.dataset) button.closest("dialog").close();
    if ("themeSwitch" in button.dataset) switchTheme();
    if ("menu" in button.dataset) button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
  });

  const countChosen = () => {
    const count = document.querySelectorAll("td.choose :checked").length;
    for (const label of document.querySelectorAll("[data-chosen]")) label.textContent = count ? `${count} chosen` : "";
    for (const button of document.querySelectorAll("[data-needs-chosen]")) button.disabled = !count;
  };
  addEventListener("tockd:refreshed", countChosen);
  addEventListener("change", ({ target }) => {
    if ("chooseAll" in target.dataset) {
      for (const box of target.closest("table").querySelectorAll("td.choose input")) box.checked = target.checked;
    }
    countChosen();
  });

  // A second press must not start a second run.
  let sentAt = -Infinity;
  addEventListener("submit", (event) => {
    if (event.target.getAttribute("method") !== "post") return;
    const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
    if (performance.now() - sentAt < 5000 || (question && !confirm(question))) event.preventDefault();
    else sentAt = performance.now();
  });
  addEventListener("pageshow", () => {
    sentAt = -Infinity;
    countChosen();
  });

  let previousKey;
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || one("dialog[open]")) return;
    const wasG = previousKey === "g";
    previousKey = event.key;
    if (wasG) one(`.menu a[data-key="${CSS.escape(event.key)}"]`)?.click();
    else if (event.key === "/") {
      event.preventDefault();
      one("#find")?.focus();
    } else if (event.key === "j" || event.key === "k") {
      const links = [...document.querySelectorAll("main .name > a:first-of-type")];
      links[Math.max(0, links.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1))]?.focus();
    }
  });

  const offerLink = () => {
    if (!one("#by-link") || !location.hash.startsWith("#tockd_")) return;
    one("#by-link [name=secret]").value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname + location.search);
    one("#by-password").hidden = true;
    one("#by-link").hidden = false;
    one("#by-link button").focus();
  };
  addEventListener("hashchange", offerLink);
  addEventListener("DOMContentLoaded", () => {
    offerLink();
    one("dialog[data-open]")?.showModal();
    setTimeout(() => one(".toast")?.remove(), 6000);
  });
}
