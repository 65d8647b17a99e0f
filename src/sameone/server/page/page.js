// Whatever comes from the server or the user goes in as text, never as markup.
const $ = (selector, within = document) => within.querySelector(selector);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

const withProperties = (made, properties) => Object.assign(made, properties);
const button = (text, label, onclick) => withProperties(element("button", "", text), { type: "button", ariaLabel: label, onclick });
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const chance = (hits) => (hits < 0.001 ? "under 0.001" : hits < 10 ? String(Number(hits.toPrecision(1))) : String(Math.round(hits)));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const notes = (result) => (result.notes ?? []).map((note) => element("p", "quiet", `Note: ${note}`));
const sentence = (text) => text && `${text[0].toUpperCase()}${text.slice(1)}.`;

async function call(path, body) {
  const headers = { authorization: `Bearer ${sessionStorage.token ?? ""}` };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  const result = await response.json();
  $("#sign-in").hidden = response.status !== 401;
  if (!response.ok) throw new Error(result.error.message);
  return result;
}

// ---- Samples

function setUpSample(fieldset) {
  fieldset.append($("#sample").content.cloneNode(true));
  const input = $("input[type=file]", fieldset), caption = $(".drop span", fieldset), record = $(".record", fieldset);
  const invitation = caption.textContent;
  let recorder = null;
  Object.assign(input, { name: fieldset.dataset.field, ariaLabel: $("legend", fieldset).textContent });
  for (const field of fieldset.querySelectorAll("[data-name]")) field.name = (fieldset.dataset.prefix ?? "") + field.dataset.name;
  input.onchange = () => {
    caption.textContent = input.files[0]?.name ?? invitation;
    $(".drop", fieldset).classList.toggle("filled", input.files.length > 0);
    $(".clear", fieldset).hidden = !input.files.length;
  };
  const take = (file) => {
    const holder = new DataTransfer();
    if (file) holder.items.add(file);
    input.files = holder.files;
    input.onchange();
  };
  $(".clear", fieldset).onclick = () => { take(null); input.focus(); };
  fieldset.ondragover = (event) => event.preventDefault();
  fieldset.ondrop = (event) => { event.preventDefault(); take(event.dataTransfer.files[0]); };
  record.onclick = async () => {
    if (recorder) return recorder.stop();
    try {
      // The browser's clean-up for calls changes a voice.
      const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
      const stream = await navigator.mediaDevices.getUserMedia({ audio }), pieces = [];
      recorder = new MediaRecorder(stream);
      recorder.ondataavailable = (event) => pieces.push(event.data);
      recorder.onstop = () => {
        stream.getTracks().forEach((track) => track.stop());
        take(new File(pieces, "Recording"));
        [recorder, record.textContent] = [null, "Record"];
      };
      recorder.start();
      [caption.textContent, record.textContent] = ["Recording. Speak for ten seconds or more.", "Stop"];
    } catch {
      caption.textContent = "The microphone cannot be used. It needs your permission, and localhost or HTTPS.";
    }
  };
}

function onSubmit(section, work) {
  const form = $("form", section), result = $(".result", section);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    const fields = new FormData();
    for (const [name, value] of new FormData(form)) if (value.name ?? value) fields.append(name, value);
    form.ariaBusy = "true";
    result.replaceChildren(element("p", "quiet", "Working…"));
    try {
      result.replaceChildren(element("div", "card", await work(fields, event.submitter?.value)));
    } catch (error) {
      result.replaceChildren(element("p", "card error", error.message));
    }
    form.ariaBusy = null;
  };
}

function needs(fields, name, message) {
  if (!fields.has(name)) throw new Error(message);
}

// ---- Answers

const VERDICTS = { same: "Same person", different: "Different people", inconclusive: "Inconclusive" };
// By the ratio's power of ten.
const STRENGTHS = ["Weak", "Moderate", "Moderately strong", "Strong", "Very strong", "Very strong", "Extremely strong"];

function scale(llr) {
  const powers = llr / Math.LN10, mark = element("i");
  const strength = STRENGTHS[Math.min(Math.floor(Math.abs(powers)), STRENGTHS.length - 1)];
  const words = Math.abs(llr) < Math.log(1.5) ? "No support either way" : `${strength} support for ${llr > 0 ? "one person" : "two people"}`;
  mark.style.left = `${50 + (50 * Math.max(-6, Math.min(6, powers))) / 6}%`;
  return [
    element("p", "", element("strong", "", words), ` (LLR ${llr.toFixed(2)})`),
    element("div", "scale", mark),
    element("div", "ends quiet", ["Two people", "Inconclusive", "One person"].map((text) => element("span", "", text))),
  ];
}

function timeline(spans, length) {
  const marks = spans.map(([start, end]) => {
    const mark = element("i");
    Object.assign(mark.style, { left: `${(100 * start) / length}%`, width: `${(100 * (end - start)) / length}%` });
    return mark;
  });
  const ariaLabel = `Speech at ${spans.map(([start, end]) => `${start.toFixed(1)} to ${end.toFixed(1)}`).join(", ")} seconds`;
  return withProperties(element("div", "timeline", marks), { role: "img", ariaLabel });
}

function exhibit(each, all) {
  const length = Math.max(...all.filter((other) => other.side === each.side).map((other) => other.spans.at(-1)?.[1] ?? 0));
  return element("li", each.role === "Not used" ? "quiet" : "",
    each.picture && withProperties(element("img"), { src: each.picture, alt: "The face" }),
    element("div", "", element("strong", "", `${each.role}: `), each.file, element("div", "quiet", each.where),
      each.modality === "voice" && timeline(each.spans, length)));
}

async function verify(fields) {
  fields.set("exhibits", "true");
  const answer = await call("/verify", fields);
  const parts = ["voice", "face"].filter((modality) => answer[modality]).flatMap((modality) => {
    const { llr, model, reference } = answer[modality], shown = answer.exhibits.filter((each) => each.modality === modality);
    return [
      element("h3", "", `${modality === "voice" ? "Voice" : "Face"}: ${llr === null ? "no calibration" : `LLR ${llr.toFixed(2)}`}`),
      element("ul", "rows", shown.map((each) => exhibit(each, shown))),
      element("p", "quiet", `By ${model}${reference ? `, calibrated on ${reference}` : ""}`),
    ];
  });
  return [
    element("div", `verdict ${answer.decision}`, VERDICTS[answer.decision]),
    answer.reason && element("p", "reason", sentence(answer.reason)),
    answer.strength && element("p", "", answer.strength),
    ...(answer.llr === null ? [] : scale(answer.llr)), ...parts, ...notes(answer),
  ];
}

const weight = (match) => element("div", "", element("strong", match.decision, match.decision),
  ` LLR ${match.llr.toFixed(1)}`, element("div", "quiet", `By chance: ${chance(match.chance_hits)}`));

// ---- People

async function identify(fields) {
  const found = await call("/identify", fields);
  const verdict = { same: found.name, different: "Nobody here", inconclusive: "Inconclusive" }[found.decision];
  const rows = found.matches.map((match) => element("li", "", element("div", "", match.name), weight(match)));
  return [element("div", `verdict ${found.decision}`, verdict), element("p", "", sentence(found.reason)), element("ul", "rows", rows), ...notes(found)];
}

const samples = (person) => `${counted(person.voice_samples, "voice sample")} (${Math.round(person.seconds)} s), ${counted(person.face_samples, "face sample")}`;

async function forget(name) {
  const dialog = $("#confirm"), purge = $("input", dialog), result = $("#people .result");
  try {
    const { appearances } = await call("/forget", new URLSearchParams({ name, dry_run: true }));
    $("#question").textContent = `Forget ${name}? This cannot be undone.`;
    $("span", dialog).textContent = `Also purge ${counted(appearances, "appearance")} from the index`;
    [$("label", dialog).hidden, purge.checked, dialog.returnValue] = [!appearances, false, ""];
    dialog.showModal();
    await new Promise((closed) => { dialog.onclose = closed; });
    if (!dialog.returnValue) return;
    await call("/forget", new URLSearchParams({ name, purge: purge.checked }));
    await listPeople();
    result.replaceChildren(element("p", "card", "Forgotten."));
    $("#enrolled").focus();
  } catch (error) {
    result.replaceChildren(element("p", "card error", error.message));
  }
}

async function listPeople() {
  const { people } = await call("/people");
  const rows = people.map((person) => element("li", "",
    element("div", "", element("strong", "", person.name), element("div", "quiet", samples(person))),
    button("Forget", `Forget ${person.name}`, () => forget(person.name))));
  $("#list").replaceChildren(...(rows.length ? rows : [element("li", "quiet", "Nobody yet")]));
  $("#names").replaceChildren(...people.map((person) => new Option(person.name)));
}

async function managePeople(fields, action) {
  needs(fields, "file", "Give a sample first.");
  if (action !== "identify") needs(fields, "name", "Give a name.");
  if (action === "enroll") {
    const person = await call("/enroll", fields);
    await listPeople();
    return [element("p", "", `${person.name} has ${samples(person)}.`), ...notes(person)];
  }
  for (const name of ["add", "keep", action === "identify" && "name"]) fields.delete(name);
  if (action === "identify") return identify(fields);
  fields.set("test", fields.get("file"));
  fields.delete("file");
  return verify(fields);
}

// ---- The archive

function play(hit, row) {
  const address = (kind) => `/media/${hit.id}/${kind}?ticket=${hit.ticket}`, holder = element("div", "player");
  const sound = (query = "") => withProperties(element("audio"), { controls: true, autoplay: true, src: address("sound") + query });
  const picture = () => withProperties(element("img"), { src: address("picture"), alt: hit.path });
  $(".player")?.remove();
  if (hit.modality === "voice") {
    holder.append(withProperties(sound(), { onerror: () => holder.replaceChildren("Its file has changed or gone, or the search is over an hour old.") }));
  } else if (!hit.end) {
    holder.append(picture());
  } else {
    // For a coding that the browser lacks: the best frame, and the sound if there is any.
    const instead = () => holder.replaceChildren(picture(), withProperties(sound(), { onerror: (event) => event.target.remove() }));
    const video = withProperties(element("video"), { controls: true, autoplay: true, src: `${address("video")}#t=${hit.start}`, onerror: instead });
    video.onloadedmetadata = () => video.videoWidth || instead();
    holder.append(video);
  }
  row.append(holder);
}

async function search(fields) {
  if (fields.has("name") === fields.has("file")) throw new Error("Give either a name or a sample.");
  fields.set("thumbnails", "true");
  const found = await call("/search", fields);
  const rows = found.matches.map((hit) => {
    const which = hit.modality === "voice" ? `voice, channel ${hit.channel}` : `face ${hit.face}`;
    const when = hit.end ? `, ${clock(hit.start)} to ${clock(hit.end)}` : "", verb = hit.end ? "Play" : "Show";
    const row = element("li", "",
      hit.thumbnail && withProperties(element("img"), { src: hit.thumbnail, alt: "The face" }),
      element("div", "", hit.path, element("div", "quiet", which + when)), weight(hit),
      button(verb, `${verb} ${hit.path}`, () => play(hit, row)));
    return row;
  });
  const sizes = Object.entries(found.searched).map(([modality, count]) => counted(count, modality)).join(" and ");
  const summary = `${found.more ? "The best " : ""}${counted(rows.length, "hit")}. Among ${sizes}, expect ${chance(found.chance_hits)} “same” hits by chance.`;
  return [element("p", "", summary), element("ul", "rows", rows), ...notes(found)];
}

// ---- The API, from its own schema

async function describeApi() {
  const schema = await call("/openapi.json");
  const routes = Object.entries(schema.paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, route]) => {
    const name = Object.values(route.requestBody?.content ?? {})[0]?.schema.$ref.split("/").pop();
    const form = schema.components.schemas[name] ?? {};
    const fields = Object.entries(form.properties ?? {}).map(([field, about]) => element("li", "",
      element("code", "", field), element("div", "quiet", form.required?.includes(field) && "Required. ", about.description)));
    return element("details", "card", element("summary", "", element("code", "", `${method.toUpperCase()} ${path}`)),
      element("p", "", route.description), element("ul", "rows", fields));
  }));
  $("#api .result").replaceChildren(element("p", "", schema.info.description), ...routes);
}

// ---- Start

function route() {
  if (location.hash.startsWith("#token=")) {
    sessionStorage.token = decodeURIComponent(location.hash.slice("#token=".length));
    history.replaceState(null, "", location.pathname);
  }
  const sections = [...document.querySelectorAll("section")];
  const shown = sections.find((each) => `#${each.id}` === location.hash) ?? $(location.pathname === "/docs" ? "#api" : "#compare");
  for (const section of sections) section.hidden = section !== shown;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${shown.id}` ? "page" : null;
  (shown.id === "api" ? describeApi() : listPeople()).catch(() => {}); // a missing token shows the form for it
}

document.querySelectorAll(".sample").forEach(setUpSample);
onSubmit($("#compare"), (fields) => {
  for (const name of ["enroll", "test"]) needs(fields, name, "Give both samples first.");
  return verify(fields);
});
onSubmit($("#people"), managePeople);
onSubmit($("#search"), search);
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.token.value.trim();
  route();
};
addEventListener("hashchange", route);
route();
