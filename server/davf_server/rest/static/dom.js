// Builds elements. Strings only ever become text nodes, so no run's name can become markup.

/** h("a.button", {href}, "text", child): the tag may carry classes; null children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat().filter((child) => child != null));
  return element;
}

/** Replaces an element's children only if they differ, so that selected text survives a refresh. */
export function show(element, ...children) {
  const next = element.cloneNode();
  next.append(...children.flat().filter((child) => child != null));
  if (!next.isEqualNode(element)) element.replaceChildren(...next.childNodes);
}

export function card(title, controls, ...body) {
  const header = h("header", h("h2", title), h("div.controls", controls));
  return h("section.card", { ariaLabel: title }, header, ...body);
}

/** What stands in for a whole page that has nothing to show. */
export function notice(title, ...body) {
  return h("section.card.notice", h("h1", title), ...body);
}

export function labelled(text, control) {
  return h("label", text, control);
}

/** A row of buttons of which one is pressed. `choices` maps values to their labels. */
export function choice(choices, onChoose) {
  const buttons = Object.entries(choices).map(([value, label]) =>
    h("button", { type: "button", value, onclick: () => onChoose(value) }, label),
  );
  const element = h("div.choice", { role: "group" }, buttons);
  element.press = (value) => buttons.forEach((b) => (b.ariaPressed = b.value === value));
  return element;
}

/** A button that stays pressed. */
export function toggle(label, onToggle) {
  const button = h("button", { type: "button", ariaPressed: false }, label);
  button.onclick = () => onToggle(button.ariaPressed !== "true");
  return button;
}

export function swatch(colour) {
  return h("span.swatch", { style: `background: ${colour}` });
}
