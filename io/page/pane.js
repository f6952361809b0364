// One graph's window: its camera, its pointer and keys, and its highlights.

const MARGIN = 24;
const READABLE_SCALE = 0.75;
const LEGIBLE_SCALE = 0.5;
const TEXT_SCALE = 0.2;

class Pane {
  camera = { x: 0, y: 0, scale: 1 };
  marks = { boxes: {}, wires: new Set() };

  constructor(section, graph, heading, onClick) {
    section.append(document.getElementById("pane").content.cloneNode(true));
    section.querySelector("h2").textContent = heading;
    section.querySelector(".count").textContent = counted(graph.root.nodes, "node");
    section.querySelector(".in").onclick = () => this.zoom(1.3);
    section.querySelector(".out").onclick = () => this.zoom(1 / 1.3);
    section.querySelector(".fit").onclick = () => this.show(this.bounds, 0);
    Object.assign(this, { graph, svg: section.querySelector("svg"), world: section.querySelector(".world") });
    this.listenToPointer(onClick);
    this.listenToWheelAndKeys();
    addEventListener("resize", () => this.move({}));
  }

  listenToPointer(onClick) {
    let press;
    this.svg.onpointerdown = (event) => {
      if (event.button !== 0) return;
      press = { event, item: this.drawing.items.get(event.target.closest(".box, .heading")), ...this.camera };
      this.svg.setPointerCapture(event.pointerId);
    };
    this.svg.onpointermove = (event) => {
      if (!press) return;
      const [dx, dy] = [event.clientX - press.event.clientX, event.clientY - press.event.clientY];
      press.isDrag ||= Math.hypot(dx, dy) > 4;
      if (press.isDrag) this.move({ x: press.x + dx, y: press.y + dy });
    };
    this.svg.onpointerup = () => {
      if (press && !press.isDrag) onClick(press.item, this);
    };
    this.svg.onlostpointercapture = () => (press = undefined);
  }

  listenToWheelAndKeys() {
    const pan = (dx, dy) => this.move({ x: this.camera.x - dx, y: this.camera.y - dy });
    this.svg.onwheel = (event) => {
      event.preventDefault();
      const { left, top } = this.svg.getBoundingClientRect();
      const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120);
      if (event.ctrlKey || event.metaKey) this.zoom(factor, event.clientX - left, event.clientY - top);
      else pan(event.deltaX, event.deltaY);
    };
    const arrows = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] };
    this.svg.onkeydown = ({ key }) => key in arrows && pan(...arrows[key]);
  }

  move(change) {
    const { x, y, scale } = Object.assign(this.camera, change);
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    const [top, height, hasText] = [-y / scale, innerHeight / scale, scale >= TEXT_SCALE];
    const band = this.drawing?.band;
    if (band && band.top <= top && top + height <= band.bottom && band.hasText === hasText) return;
    this.drawing = new Drawing(this.world, this.layout, { top: top - height, bottom: top + 2 * height, hasText });
    this.paintMarks();
  }

  zoom(factor, atX = this.svg.clientWidth / 2, atY = this.svg.clientHeight / 2) {
    const { x, y, scale } = this.camera;
    const ratio = Math.min(4, Math.max(Math.min(scale, 0.02), scale * factor)) / scale;
    this.move({ x: atX - (atX - x) * ratio, y: atY - (atY - y) * ratio, scale: scale * ratio });
  }

  /** Centres an area, or shows its top if it is too tall at the least scale. */
  show({ x, y, width, height }, leastScale = READABLE_SCALE) {
    const [roomX, roomY] = [this.svg.clientWidth - 2 * MARGIN, this.svg.clientHeight - 2 * MARGIN];
    const fitsAcross = Math.min(1, roomX / width);
    const fitsWhole = Math.min(fitsAcross, roomY / height);
    const scale = Math.max(leastScale, fitsWhole < leastScale ? fitsAcross : fitsWhole);
    const top = MARGIN + Math.max(0, (roomY - height * scale) / 2);
    this.move({ x: this.svg.clientWidth / 2 - x * scale, y: top - y * scale, scale });
  }

  showTop() {
    const fitsAcross = (this.svg.clientWidth - 2 * MARGIN) / this.bounds.width;
    this.show(this.bounds, Math.max(LEGIBLE_SCALE, Math.min(READABLE_SCALE, fitsAcross)));
  }

  showBoxes(boxes) {
    const places = boxes.map((box) => this.places.get(box));
    const left = -largest(places, (place) => place.width / 2 - place.x, -Infinity);
    const right = largest(places, (place) => place.width / 2 + place.x, -Infinity);
    const top = -largest(places, (place) => -place.y, -Infinity);
    const bottom = largest(places, (place) => place.y + place.height);
    this.show({ x: (left + right) / 2, y: top, width: right - left, height: bottom - top });
  }

  /** Where the middle of an item's top is in the window. */
  spotOf(item) {
    const { x, y } = this.places.get(item);
    return { x: this.camera.x + x * this.camera.scale, y: this.camera.y + y * this.camera.scale };
  }

  /** Moves the camera so that the item, if it is drawn, is at a spot. */
  pin(item, spot) {
    if (!this.places.has(item)) return;
    const now = this.spotOf(item);
    this.move({ x: this.camera.x + spot.x - now.x, y: this.camera.y + spot.y - now.y });
  }

  draw(isOpen) {
    Object.assign(this, arrange(this.graph.root, isOpen), { drawing: undefined });
    this.move({});
  }

  /** `boxes` has a list for each class. A folded group takes the classes of the boxes that it hides. */
  mark(boxes, wires) {
    this.marks = { boxes, wires };
    this.paintMarks();
  }

  paintMarks() {
    for (const [name, boxes] of Object.entries(this.marks.boxes)) {
      for (const drawn of this.world.querySelectorAll(`.box.${name}`)) drawn.classList.remove(name);
      for (let item of boxes.filter((box) => box.graph === this.graph)) {
        while (!this.places.has(item)) item = item.parent;
        this.drawing.elements.get(item)?.classList.add(name);
      }
    }
    for (const [wire, path] of this.drawing.paths) path.classList.toggle("chosen", this.marks.wires.has(wire));
  }
}
