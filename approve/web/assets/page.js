// @ts-check
// What a script adds to the pages: live cards, deciding in place, keys and
// passkeys. All but passkeys work without it.
//
// Cards are only ever added at the end, and a finished card keeps its place
// and height until it is cleared, so no button moves under the pointer.

import { create, sign } from "./passkey.js";

/**
 * @typedef {{decision: string, text: string}} Status
 * @typedef {{state: string, total: number, more: number, cards: Record<string, Status>, added: string}} Update
 */

const ARMING_MS = 500; // a card that has just appeared takes no click
const LINGER_MS = 5000; // how long the last finished cards stay

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector), (e) => /** @type {HTMLElement} */ (e));
/** @type {(selector: string, within?: ParentNode) => HTMLElement | undefined} */
const one = (selector, within) => all(selector, within)[0];
/** @type {(selector: string, text: string, within?: ParentNode) => void} */
const write = (selector, text, within) => all(selector, within).forEach((e) => (e.textContent = text));
/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const queue = one("#queue");
const openCards = () => all(".card:not([data-decision])");
const boxes = () => /** @type {HTMLInputElement[]} */ (all(".card:not([data-decision]) [type=checkbox]:enabled"));
let lastFinished = 0;

/** @param {unknown} problem nothing, to take the notice down */
function notify(problem) {
  if (problem instanceof DOMException) problem = `the passkey was cancelled, or is not on this device (${problem.name})`;
  write("#notice", problem instanceof Error ? problem.message : String(problem));
  all("#notice").forEach((e) => (e.hidden = !problem));
}

/**
 * @param {string} address
 * @param {URLSearchParams} [form] to post
 */
async function request(address, form) {
  const response = await fetch(address, { method: form ? "POST" : "GET", body: form, headers: { "X-Requested-With": "daemonsudo" } });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

// Storage belongs to this port alone, unlike a cookie. Keeping the sign-in's
// key there lets a typed or bookmarked address work.
function rememberKey() {
  const address = new URL(location.href);
  const stored = localStorage.getItem("key");
  if (document.body.dataset.key) {
    localStorage.setItem("key", document.body.dataset.key);
  } else if (stored && one("nav a, #signin") && address.searchParams.get("k") !== stored && !address.searchParams.has("t")) {
    address.searchParams.set("k", stored);
    location.replace(address);
  }
}

/** @param {Update} update */
function apply(update) {
  for (const card of openCards()) {
    const status = update.cards[card.id];
    if (status?.decision) finish(card, status);
    else if (status) write(".quorum", status.text, card);
  }
  if (!queue) return;
  document.title = `${update.total ? `(${update.total}) ` : ""}Pending · daemonsudo`;
  write("#total", String(update.total));
  write("#more", update.more ? `${update.more} more will follow as these are decided.` : "");

  const alone = openCards().length === 0;
  const added = document.createElement("template");
  added.innerHTML = update.added; // escaped by the server's template
  const controls = all("button, [type=checkbox]", added.content);
  const password = one("[type=password]", added.content);
  controls.forEach((c) => c.toggleAttribute("disabled", true));
  setTimeout(() => controls.forEach((c) => c.toggleAttribute("disabled", false)), ARMING_MS);
  if (alone && update.added && !one("#cards:hover")) clearFinished();
  one("#cards")?.append(added.content);
  if (alone) password?.focus();
}

/**
 * @param {HTMLElement} card
 * @param {Status} status
 */
function finish(card, status) {
  if (card.contains(document.activeElement)) card.focus({ preventScroll: true });
  card.style.height = `${card.getBoundingClientRect().height}px`;
  card.dataset.decision = status.decision;
  card.removeAttribute("id"); // sudo may ask again under the same id
  write(".closing", status.text, card);
  for (const input of /** @type {HTMLInputElement[]} */ (all("input", card))) {
    Object.assign(input, { checked: false, disabled: true, value: "" });
  }
  lastFinished = Date.now();
}

function clearFinished() {
  all("#cards [data-decision]").forEach((card) => card.remove());
}

/** @param {string} path answers once something differs from what was seen */
async function watch(path) {
  let seen = "";
  let lost = false;
  while (queue || openCards().length > 0) {
    const query = new URLSearchParams(location.search);
    query.set("seen", seen);
    openCards().forEach((card) => query.append("has", card.id));
    try {
      /** @type {Update} */
      const update = await (await request(`${path}?${query}`)).json();
      apply(update);
      if (lost) notify("");
      lost = false;
      await sleep(update.state === seen ? 1000 : 50);
      seen = update.state;
    } catch (problem) {
      await sleep(1000); // leaving the page also ends a request
      notify(problem instanceof TypeError ? "the daemon does not answer, so this page is out of date" : problem);
      [seen, lost] = ["", true];
    }
  }
}

function tick() {
  for (const clock of all(".card:not([data-decision]) time")) {
    const left = Math.max(0, Math.round((Number(clock.dataset.deadline) - Date.now()) / 1000));
    const [h, m, s] = [Math.floor(left / 3600), Math.floor(left / 60) % 60, left % 60];
    clock.textContent = `${h ? `${h}h${m}m` : m ? `${m}m${s}s` : `${s}s`} left`;
    clock.classList.toggle("soon", left < 60);
  }
  // Finished cards go by themselves only when that can move no button in sight.
  if (Date.now() - lastFinished > LINGER_MS && (document.hidden || openCards().length === 0)) clearFinished();
}

/**
 * Returns what the button would send, signed if it names a challenge.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function fields(form, button) {
  const values = new URLSearchParams();
  new FormData(form, button).forEach((value, name) => values.append(name, String(value)));
  if (button?.dataset.challenge) values.set("assertion", await sign(button.dataset.challenge, form.dataset.credentials ?? ""));
  return values;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  // Not form.action: that is the field of the same name.
  await request(form.getAttribute("action") ?? "", await fields(form, button));
  form.reset();
}

/**
 * Presses a button on each selected card, since a passkey signs one at a time.
 * @param {string} action
 */
async function sendSelected(action) {
  const cards = all(".card:has(:checked)");
  if (cards.length === 0) throw new Error("no call is selected");
  const problems = new Set();
  for (const card of cards) {
    const button = /** @type {HTMLButtonElement | undefined} */ (one(`button[value=${action}]`, card));
    if (!button?.form) problems.add("a selected call cannot be approved from here");
    else if (!card.dataset.decision) await send(button.form, button).catch((problem) => problems.add(problem.message));
  }
  if (problems.size > 0) throw new Error([...problems].join("\n"));
}

/** @param {HTMLFormElement} form */
async function enroll(form) {
  const values = await fields(form, null);
  values.set("credential", await create(one("#name")?.textContent ?? ""));
  write("#enrolled pre", await (await request("/enroll", values)).text());
  all("#enroll, #enrolled").forEach((e) => (e.hidden = !e.hidden));
}

/**
 * Leaves the page as the form would, with a passkey's assertion added.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} button
 */
async function submitSigned(form, button) {
  const signed = Object.assign(document.createElement("form"), { method: "post", action: form.getAttribute("action") });
  (await fields(form, button)).forEach((value, name) => {
    signed.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  });
  document.body.appendChild(signed).submit();
}

/** @param {SubmitEvent} event */
function onSubmit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const button = event.submitter;
  let work;
  if (form.matches("#several")) work = sendSelected(button?.getAttribute("value") ?? "");
  else if (form.matches("#enroll")) work = enroll(form);
  else if (queue) work = send(form, button);
  else if (button?.dataset.challenge) work = submitSigned(form, button);
  else return;
  event.preventDefault();
  notify("");
  work.catch(notify);
}

/**
 * No key decides by itself: a and d lead to the place where Enter does.
 * @param {KeyboardEvent} event
 */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const card = /** @type {HTMLElement | null} */ (target.closest(".card")) ?? (queue ? null : one(".card"));
  if (event.key === "Escape") return card?.focus();
  // While sudo asks, stray keys are likely to be a password.
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("[type=text], select")) return;
  if (one(".card:not([data-decision]) [type=password]")) return;

  const cards = all(".card");
  const at = card ? cards.indexOf(card) : -1;
  /** @param {HTMLElement[]} some */
  const goTo = (some) => {
    const next = some.find((c) => !c.dataset.decision);
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: next.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
  };
  if (event.key === "j") goTo(cards.slice(at + 1));
  else if (event.key === "k") goTo(cards.slice(0, Math.max(at, 0)).reverse());
  else if (event.key === "c") clearFinished();
  else if (event.key === "x" && card) one("[type=checkbox]", card)?.click();
  else if (event.key === "a" && card) one("[value=approve]", card)?.focus();
  else if (event.key === "d" && card) one("[name=reason]", card)?.focus();
  else return;
  event.preventDefault();
}

document.body.classList.add("live");
document.addEventListener("submit", onSubmit);
document.addEventListener("click", () => notify(""), { capture: true });
one("#clear")?.addEventListener("click", clearFinished);
one("#all")?.addEventListener("click", () => {
  const checked = boxes().some((box) => !box.checked);
  boxes().forEach((box) => (box.checked = checked));
});
const live = one("[data-live]")?.dataset.live;
if (live) {
  document.addEventListener("keydown", onKey);
  setInterval(tick, 1000);
  watch(live);
}
rememberKey();
