// Shows one card at a time, and lights up the nodes, the edge and the line that it names.
const byId = (id) => document.getElementById(id);
const cards = [...document.querySelectorAll("#cards section")];
let current = 0;

function show(wanted) {
  current = Math.max(0, Math.min(cards.length - 1, wanted));
  const { phase, lit = "" } = cards[current].dataset;
  const reached = (name) => cards.slice(0, current + 1).filter((card) => card.dataset.phase === name);
  const ids = (name) => new Set(reached(name).map((card) => card.dataset.reached));
  const computed = ids("Forward pass"), differentiated = ids("Backward pass");

  cards.forEach((card, k) => { card.hidden = k !== current; });
  for (const node of document.querySelectorAll("#graph .node")) {
    node.classList.toggle("waiting", phase === "Forward pass" && !computed.has(node.id));
    const pending = cards.slice(current + 1).some(
      (card) => card.dataset.phase === "Backward pass" && card.dataset.reached === node.id);
    node.classList.toggle("reached", phase === "Result" || (differentiated.has(node.id) && !pending));
  }
  for (const element of document.querySelectorAll(".lit")) element.classList.remove("lit");
  for (const element of lit.split(" ").map(byId).filter(Boolean).reverse()) {
    element.classList.add("lit");
    element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  byId("position").textContent = phase;
  byId("back").disabled = current === 0;
  byId("next").disabled = current === cards.length - 1;
}

byId("back").addEventListener("click", () => show(current - 1));
byId("next").addEventListener("click", () => show(current + 1));
document.addEventListener("keydown", (event) => {
  const wanted = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: cards.length }[event.key];
  if (wanted === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  show(wanted);
});

// On paper, the graph shows all its values and gradients.
let beforePrint = 0;
window.addEventListener("beforeprint", () => { beforePrint = current; show(cards.length); });
window.addEventListener("afterprint", () => show(beforePrint));

// A graph that is a little too large shrinks to fit. One that is much too large scrolls, to stay readable.
const svg = document.querySelector("#graph svg");
const [width, height] = [svg.width.baseVal.value, svg.height.baseVal.value];
svg.style.cssText = `max-width: 100%; max-height: 100%; min-width: ${0.66 * width}px; min-height: ${0.66 * height}px`;
show(Number(location.hash.slice(1)) || 0); // lesson.html#7 opens at the eighth card
