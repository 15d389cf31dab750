// Brings the page in line with a description of it. Elements that stay are kept, and with them focus, selection and scroll.
// A string only ever becomes a text node or an attribute's value, so no name or message is read as markup.

export const $ = selector => document.querySelector(selector);

// h describes an element. Besides attributes it takes `key`, which tells it from its siblings, `onclick`, CSS variables, and
// `stamp`. While the stamp is the same the element is left alone, so its children may be a function that is costly to call.
export const h = (tag, attributes = {}, ...children) => ({ tag, attributes, children });

const described = new WeakMap();

export function render(parent, ...children) {
  const wanted = children.flatMap(child => typeof child === 'function' ? child() : child).flat(Infinity).filter(Boolean);
  const keys = wanted.map((child, i) => child.attributes?.key === undefined ? `${i} ${child.tag}` : `key ${child.attributes.key}`);
  const kept = new Map();
  if (parent.firstChild) {
    const staying = new Set(keys);
    for (const node of [...parent.childNodes]) {
      const key = described.get(node)?.key;
      if (staying.delete(key)) kept.set(key, node);
      else node.remove();
    }
  }
  let next = parent.firstChild;
  wanted.forEach((child, i) => {
    const node = kept.get(keys[i]) ?? (child.tag ? document.createElement(child.tag) : new Text());
    kept.delete(keys[i]); // Two gangs may have one name.
    if (child.tag) update(node, child);
    else if (node.data !== child) node.data = child;
    described.set(node, { key: keys[i], attributes: child.attributes });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  });
}

function update(element, { attributes, children }) {
  const old = described.get(element)?.attributes ?? {};
  for (const name in { ...old, ...attributes }) {
    const value = attributes[name];
    if (value === old[name] || name === 'key' || name === 'stamp') continue;
    if (name === 'onclick') element.onclick = value;
    else if (name.startsWith('--')) element.style.setProperty(name, value ?? '');
    else if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  if (attributes.stamp === undefined || attributes.stamp !== old.stamp) render(element, ...children);
}

// keepingFocus puts the focus back after a change has moved its element, or on the part around it if the element has gone.
export function keepingFocus(change) {
  const focused = document.activeElement;
  const around = focused.closest('[tabindex]');
  change();
  if (document.activeElement !== focused) (focused.isConnected ? focused : around)?.focus({ preventScroll: true });
}
