// Signs in from a link, and keeps forms in step with the page around them.

// The token comes in the fragment, which reaches no server's log, and leaves the address bar at once.
function signInFromLink() {
  const prefix = "#token=";
  if (!location.hash.startsWith(prefix)) return;
  const token = location.hash.slice(prefix.length);
  const here = location.pathname + location.search;
  history.replaceState(null, "", here);

  const form = Object.assign(document.createElement("form"), { method: "post", action: "/ui/sign-in", hidden: true });
  // URLSearchParams never throws on a stray %, but would read + as a space.
  const fields = new URLSearchParams(`token=${token.replaceAll("+", "%2B")}`);
  const next = document.querySelector("#sign-in [name=next]")?.value ?? here;
  fields.set("next", next);
  for (const [name, value] of fields) {
    const input = Object.assign(document.createElement("input"), { name, value });
    form.append(input);
  }
  document.body.append(form);
  form.submit();
}

signInFromLink();
addEventListener("hashchange", signInFromLink);

// Whoever signs in next does not get the last user's plots.
if (document.getElementById("sign-in")) sessionStorage.clear();

// A policy has a lifetime or an expiry, so typing one takes the other away.
for (const [typed, other] of [
  ["ttl", "expires_at"],
  ["expires_at", "ttl"],
]) {
  document.getElementById(typed)?.addEventListener("input", () => {
    document.getElementById(other).value = "";
  });
}

const policyForm = document.getElementById("policy-form");

// An edit makes the plan on the page out of date, so it can no longer be confirmed. This is only a courtesy:
// the server applies nothing but what it planned.
policyForm?.addEventListener("input", () => {
  document.getElementById("edited")?.removeAttribute("hidden");
  document.getElementById("applied")?.setAttribute("hidden", "");
  document.getElementById("redo")?.remove();
  document.querySelector("[name=confirm]")?.setAttribute("disabled", "");
  document.getElementById("show-plan").classList.add("primary");
});

// A browser keeps a page that was left for a few minutes at most. The address lasts, so it holds what has been typed.
policyForm?.addEventListener("input", () => {
  const fields = new URLSearchParams(new FormData(policyForm));
  fields.set("draft", "true");
  history.replaceState(null, "", `/ui/policy-form?${fields}`);
});

// Back can bring a plan from the browser's cache after it was confirmed. Only the server knows what came of it,
// so the page takes no input and loads itself afresh.
let confirmed = false;
addEventListener("submit", ({ submitter }) => {
  confirmed = submitter?.name === "confirm";
});
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted || !confirmed) return;
  document.body.inert = true;
  location.reload();
});

// Back and Reload would ask to post again. This address shows the same page, and carries nothing out.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);

// Back can bring a page from the browser's cache, with the next page's filter still typed into it.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const filter of document.querySelectorAll("form[role=search]")) filter.reset();
});
