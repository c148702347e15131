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
}

// A reader who is choosing from a list, or has selected text, would lose that.
function isInUse(section) {
  const selection = getSelection();
  const isChoosing = section.contains(document.activeElement.closest("form"));
  return isChoosing || (!selection.isCollapsed && selection.containsNode(section, true));
}

function replace(old, fresh) {
  const active = old.contains(document.activeElement) ? document.activeElement : null;
  const twin = (element) => element.id && fresh.querySelector(`#${CSS.escape(element.id)}`);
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
    (twin(active) || sameLink)?.focus({ preventScroll: true });
  }
}

// Returns whether every section is now current.
function update(page) {
  const inView = [...main.children].find((section) => section.getBoundingClientRect().bottom > 40);
  const offset = inView?.getBoundingClientRect().top;
  const wasAtTop = scrollY === 0;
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
  const anchor = inView && document.getElementById(inView.id);
  if (anchor && !wasAtTop) scrollBy(0, anchor.getBoundingClientRect().top - offset);
  return complete;
}

async function follow() {
  const started = performance.now();
  if (!paused && !document.hidden) {
    try {
      const reply = await fetch(location.origin + location.pathname + location.search, {
        headers: { "If-None-Match": `"${version}"` },
      });
      if (reply.ok) {
        const page = new DOMParser().parseFromString(await reply.text(), "text/html");
        if (!paused && update(page)) version = page.documentElement.dataset.version;
      }
      const isCurrent = reply.ok || reply.status === 304 || !version;
      if (!paused) say(isCurrent ? "Live" : `Not current: the server answered ${reply.status}`);
    } catch {
      say("Not current: the server does not answer");
    }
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
