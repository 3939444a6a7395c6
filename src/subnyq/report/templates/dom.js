// Users' text goes into a page only as text nodes.
export const byId = (id) => document.getElementById(id);
export const say = (id, ...children) => byId(id).replaceChildren(...children);

export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children.filter((child) => child));
  return made;
}
