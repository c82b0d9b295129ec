// Every page works without this. It adds the theme switch, search as you type, and live updates.
"use strict";

const PULSE_MS = 2000;
const TYPING_MS = 120;
// Ages such as "5 min ago" are the server's words.
const MAX_AGE_MS = 60000;

const root = document.documentElement;
const find = (selector, within = document) => within.querySelector(selector);
if (localStorage.theme) root.dataset.theme = localStorage.theme;

async function load(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(15000) });
  // The sign-in has ended.
  if (response.redirected) location.reload();
  if (response.status >= 500) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

let renderedAt = Date.now();
let latest = 0;

// Of a list, only the results are replaced, so that the search box keeps its focus.
async function refresh(selector) {
  const ticket = ++latest;
  const page = await load(location.href);
  if (ticket !== latest) return;
  const part = find(selector, page) ? selector : "main";
  find("main").dataset.version = find("main", page).dataset.version;
  find(part).replaceWith(find(part, page));
  find(".switcher:not([open])")?.replaceWith(find(".switcher", page) ?? "");
  document.title = page.title;
  renderedAt = Date.now();
}

// What someone is about to accept must stay as they saw it.
const isAccepting = () => Boolean(find("#reason")?.value || find('[form="accept"]:checked'));

async function pulse() {
  const news = find("main", await load("/pulse"));
  for (const shown of document.querySelectorAll("[data-progress]")) {
    const fresh = find(`[data-progress="${shown.dataset.progress}"]`, news);
    if (fresh && !fresh.isEqualNode(shown)) shown.replaceWith(fresh);
  }
  const isInUse = isAccepting() || find("main details[open], main .filters:focus-within, main .action:focus-within") || !getSelection().isCollapsed;
  const hasNews = news.dataset.version !== find("main").dataset.version;
  if (!isInUse && (hasNews || Date.now() - renderedAt > MAX_AGE_MS)) await refresh("main");
  else if (hasNews && find(".filters:focus-within") && !isAccepting()) await refresh("#results");
}

async function keepFresh() {
  while (find("main[data-version]")) {
    await new Promise((resume) => setTimeout(resume, PULSE_MS));
    if (!document.hidden) find("#offline").hidden = await pulse().then(() => true, () => false);
  }
}

let typing;
function search(field) {
  const form = field.closest(".filters");
  if (!form) return;
  clearTimeout(typing);
  typing = setTimeout(() => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    refresh("#results").catch(() => (find("#offline").hidden = false));
  }, TYPING_MS);
}
addEventListener("input", ({ target }) => target.matches("input") && search(target));
addEventListener("change", ({ target }) => target.matches("select") && search(target));

addEventListener("click", ({ target }) => {
  if (!target.closest(".switcher")) find(".switcher")?.removeAttribute("open");
  if (target.id !== "theme") return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select")) return;
  event.preventDefault();
  (find(".filters input") ?? find(".find input"))?.focus();
});

addEventListener("DOMContentLoaded", keepFresh);
