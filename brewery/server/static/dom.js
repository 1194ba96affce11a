// Builds elements. Strings only ever become text nodes; the security policy forbids parsing any as HTML.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const rule of Object.entries(value)) element.style.setProperty(...rule);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((child) => child != null && child !== false);
const isAttributes = (value) => value?.constructor === Object;

/** h("a.button", {href}, "text"); the attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, isAttributes(rest[0]) ? rest.shift() : {}, rest);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** An element that is drawn again only when its data changes, and then keeps its focus and scroll positions. */
export function region(selector = "div.stack") {
  const element = h(selector);
  const all = (query) => [...element.querySelectorAll(query)];
  let shown;
  element.show = (data, draw) => {
    const json = JSON.stringify(data);
    if (json === shown) return;
    shown = json;
    const scrolled = all(".scroll").map((each) => [each.scrollLeft, each.scrollTop]);
    const focused = document.activeElement;
    const position = all("a, button").indexOf(focused);
    element.replaceChildren(...present(draw(data)));
    all(".scroll").forEach((each, index) => scrolled[index] && each.scrollTo(...scrolled[index]));
    (element.contains(focused) ? focused : all("a, button")[position])?.focus({ preventScroll: true });
  };
  return element;
}
