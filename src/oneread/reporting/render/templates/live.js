// Follows the server: asks whether the page has changed, and replaces the sections that have.
const LEAST_WAIT = 2000;
const main = document.querySelector("main");
const connection = document.getElementById("connection");
const pause = document.getElementById("pause");
const served = new Map([...main.children].map((section) => [section.id, section.outerHTML]));
let version = document.documentElement.dataset.version;
let paused = false;

function say(text) {
  if (connection.textContent !== text) connection.textContent = text;
  connection.classList.toggle("stale", text.startsWith("Not current"));
}

// A reader who is filling in a form, or has selected text, would lose that.
function isInUse(section) {
  const selection = getSelection();
  const isChoosing = section.contains(document.activeElement.closest("form"));
  return isChoosing || (!selection.isCollapsed && selection.containsNode(section, true));
}

// What the reader is looking at, with its distance from the top: the focused row if that is in
// view, then the rows from the top of the window down, and then their sections.
function landmarks() {
  const measured = (selector) =>
    [...main.querySelectorAll(selector)].map((element) => [element, element.getBoundingClientRect()]);
  const isInView = ([, box]) => box.bottom > 0 && box.top < innerHeight;
  const sections = measured("section").filter(([, box]) => box.bottom > 40);
  const rows = measured("tr[id], li[id], details[id], .grid > [id]").filter(isInView);
  const focused = rows.filter(([row]) => row.contains(document.activeElement));
  const inFirst = rows.filter(([row]) => sections[0]?.[0].contains(row));
  return [...focused, ...inFirst, ...sections].map(([element, box]) => [element.id, box.top]);
}

function replace(old, fresh) {
  const active = old.contains(document.activeElement) ? document.activeElement : null;
  const twin = (element) => element?.id && fresh.querySelector(`#${CSS.escape(element.id)}`);
  const scrolled = [...old.querySelectorAll(".wide[id], pre[id]")].map((box) => [
    twin(box), box.scrollLeft, box.scrollTop,
  ]);
  for (const details of old.querySelectorAll("details")) {
    if (twin(details)) twin(details).open = details.open;
  }
  old.replaceWith(fresh);
  for (const [box, left, top] of scrolled) if (box) box.scrollTo(left, top);
  if (active) {
    const sameLink = [...fresh.querySelectorAll("a")].find((link) => link.href === active.href);
    const sameRow = twin(active.closest("tr")) || undefined;
    (twin(active) || sameLink || sameRow?.querySelector("a"))?.focus({ preventScroll: true });
  }
}

// Returns whether every section is now current.
function update(page) {
  const places = scrollY === 0 ? [] : landmarks();
  const sections = [...page.querySelector("main").children];
  let complete = true;
  let previous = null;
  for (const old of [...main.children]) {
    if (!sections.some((section) => section.id === old.id)) old.remove();
  }
  for (const fresh of sections) {
    const old = document.getElementById(fresh.id);
    const markup = fresh.outerHTML;
    if (!old) {
      served.set(fresh.id, markup);
      previous ? previous.after(fresh) : main.prepend(fresh);
    } else if (served.get(fresh.id) !== markup && isInUse(old)) {
      complete = false;
    } else if (served.get(fresh.id) !== markup) {
      served.set(fresh.id, markup);
      replace(old, fresh);
    }
    previous = document.getElementById(fresh.id);
  }
  document.title = page.title;
  const [id, top] = places.find(([id]) => document.getElementById(id)) || [];
  if (id) scrollBy(0, document.getElementById(id).getBoundingClientRect().top - top);
  return complete;
}

// Returns what to say of the page.
async function refresh() {
  const reply = await fetch(location.origin + location.pathname + location.search, {
    headers: { "If-None-Match": `"${version}"` },
  });
  if (!reply.ok) {
    const isCurrent = reply.status === 304 || !version;
    return isCurrent ? "Live" : `Not current: the server answered ${reply.status}`;
  }
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (paused) return "Paused";
  if (!update(page)) return "Not current where you have selected text or are in a form";
  version = page.documentElement.dataset.version;
  return "Live";
}

async function follow() {
  const started = performance.now();
  if (!paused && !document.hidden) {
    const text = await refresh().catch(() => "Not current: the server does not answer");
    if (!paused) say(text);
  }
  // A large study is asked less often, so that a reader takes little of the server's time.
  setTimeout(follow, Math.max(LEAST_WAIT, 5 * (performance.now() - started)));
}

pause.hidden = false;
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  say(paused ? "Paused" : "Live");
});
say("Live");
setTimeout(follow, LEAST_WAIT);
