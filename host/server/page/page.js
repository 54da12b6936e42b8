// The chat, and the switch between devices. All text enters the page as text, and never as markup.

const byId = (id) => document.getElementById(id);
const state = { key: "", task: "", device: "", messages: [], answering: null };

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(
    Object.assign(document.createElement(tag), { className, textContent: text }),
  );
}

function showStatus(text, isError = false) {
  Object.assign(byId("status"), { textContent: text, className: isError ? "error" : "" });
}

// The path is relative, so that the page also works under a proxy's prefix.
async function request(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (state.key) headers.Authorization = `Bearer ${state.key}`;
  const method = body ? "POST" : "GET";
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) });
  byId("login").hidden = response.status !== 401;
  if (response.status === 401 && !state.key) throw new Error("This server needs its API key.");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const events = (unread + piece.value).split("\n\n");
    unread = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection ended before the answer did.");
}

function showDevices({ devices, current }) {
  state.device = current;
  byId("devices").hidden = false;
  byId("device-list").replaceChildren();
  for (const device of devices) {
    const label = add(byId("device-list"), "label", "device");
    Object.assign(add(label, "input"), {
      type: "radio",
      name: "device",
      value: device.id,
      checked: device.id === current,
      onchange: () => moveTo(device.id),
    });
    add(label, "b", "", device.id);
    add(label, "small", "", `${device.name}, ${(device.memory_bytes / 1e9).toFixed(1)} GB`);
  }
}

async function moveTo(device) {
  byId("devices").disabled = true;
  showStatus(`Moving the model to ${device}, once its answers have ended…`);
  try {
    showDevices(await (await request("device", { device })).json());
    showStatus(`The model is on ${device}.`);
  } catch (error) {
    showStatus(error.message, true);
    byId("devices").querySelectorAll("input").forEach((input) => {
      input.checked = input.value === state.device;
    });
  }
  byId("devices").disabled = false;
}

class AnswerView {
  constructor() {
    this.turn = add(byId("turns"), "div", "assistant");
    this.details = Object.assign(add(this.turn, "details"), { hidden: true });
    add(this.details, "summary", "", "Reasoning");
    this.reasoning = add(this.details, "p");
    this.text = add(this.turn, "p", "text");
    this.speed = add(this.turn, "small", "speed", "…");
    this.asked = performance.now();
    this.tokens = 0;
    this.answer = "";
    this.thoughts = "";
  }

  // Tokens can come far faster than frames.
  take({ choices: [choice], usage }) {
    if (choice && !choice.finish_reason) {
      this.last = performance.now();
      this.first ??= this.last;
      this.device ??= state.device;
      this.tokens += 1;
      this.answer += choice.text ?? choice.delta.content ?? "";
      this.thoughts += choice.delta?.reasoning_content ?? "";
    }
    this.cutShort ||= choice?.finish_reason === "length";
    this.tokens = usage?.completion_tokens ?? this.tokens;
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const turns = byId("turns");
    const follows = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
    this.frame = null;
    this.text.textContent = this.answer;
    this.reasoning.textContent = this.thoughts;
    this.details.hidden = !this.thoughts;
    this.showSpeed();
    if (follows) turns.scrollTop = turns.scrollHeight;
  }

  showSpeed() {
    const seconds = (this.last - this.first) / 1000;
    this.speed.textContent = [
      seconds > 0 && `${((this.tokens - 1) / seconds).toFixed(1)} tokens a second`,
      `${this.tokens} tokens`,
      `the first after ${Math.round(this.first - this.asked)} ms`,
      this.device,
      this.cutShort && "cut short",
    ].filter(Boolean).join(" · ");
  }
}

function setAnswering(controller) {
  state.answering = controller;
  byId("send").hidden = controller !== null;
  byId("stop").hidden = controller === null;
}

// A turn that gets no answer stays out of the conversation.
async function answer(prompt) {
  const { messages } = state;
  const turn = { role: "user", content: prompt };
  const [path, body] =
    state.task === "chat"
      ? ["v1/chat/completions", { messages: [...messages, turn] }]
      : ["v1/completions", { prompt, max_tokens: 256 }];
  add(byId("turns"), "p", "user", prompt);
  const view = new AnswerView();
  view.turn.scrollIntoView();
  setAnswering(new AbortController());
  try {
    const streaming = { ...body, stream: true, stream_options: { include_usage: true } };
    const response = await request(path, streaming, state.answering.signal);
    for await (const chunk of chunksOf(response)) view.take(chunk);
  } catch (error) {
    view.speed.hidden = view.tokens === 0;
    if (error.name !== "AbortError") add(view.turn, "p", "error", error.message);
  }
  if (view.answer) messages.push(turn, { role: "assistant", content: view.answer });
  setAnswering(null);
}

async function connect() {
  const notes = {
    completions: "This model has no chat template, so it continues your text.",
    embeddings: "This model only embeds texts, at /v1/embeddings.",
  };
  try {
    const [model] = (await (await request("v1/models")).json()).data;
    state.task = model.task;
    byId("model").textContent = model.id;
    byId("send").disabled = byId("prompt").disabled = model.task === "embeddings";
    showStatus(notes[model.task] ?? "");
    showDevices(await (await request("devices")).json());
  } catch (error) {
    showStatus(error.message, true);
  }
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const prompt = byId("prompt").value;
  if (state.answering || byId("send").disabled || !prompt.trim()) return;
  byId("prompt").value = "";
  answer(prompt);
};
byId("prompt").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    byId("composer").requestSubmit();
  }
};
byId("stop").onclick = () => state.answering?.abort();
byId("clear").onclick = () => {
  state.answering?.abort();
  state.messages = [];
  byId("turns").replaceChildren();
};
byId("login").onsubmit = (event) => {
  event.preventDefault();
  state.key = byId("key").value.trim();
  connect();
};
connect();
