// Brings part of the page up to date by changing only what differs, so that focus, selection and scroll stay.

// An old node and a fresh one with the same key are taken for the same node.
const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

function patchNode(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    // Selected text holds still so that it can be copied. A status never does.
    const held = isSelected(node) && !node.parentElement.closest(".badge");
    if (node.data !== fresh.data && !held) node.data = fresh.data;
    return;
  }

  // data-keep marks an element that a refresh must leave alone, such as the plot or a filter being typed.
  const isKept = node.hasAttribute("data-keep") && fresh.hasAttribute("data-keep");
  if (isKept || node.isEqualNode(fresh)) return;

  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, fresh);
}

export function patchChildren(parent, freshParent) {
  // Each fresh child reuses the first old child that has its key. The old children left over are removed.
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const wanted = [...freshParent.childNodes].map((fresh) => {
    const node = spare.get(keyOf(fresh))?.shift();
    if (node) patchNode(node, fresh);
    return node ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving a node drops its focus and selection, so the others move around the one in use.
  let next = parent.firstChild;
  for (const node of wanted) {
    const staysPut = node === next || (node.parentNode === parent && isInUse(node));
    if (staysPut) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
