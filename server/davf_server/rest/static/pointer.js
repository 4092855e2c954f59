// The place on a drawing that the user is asking about, by mouse, by touch or by the arrow keys.

import { h, show } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const LEAP = 8;
const GAP = 14;

export class Pointer {
  /** [left, top] within the box, or null. */
  at = null;
  #tip = h("div.tip", { hidden: true, ariaLive: "polite" });

  /**
   * `describe(left, top)` gives what to say of a place, or null.
   * `step(at, across, down)` gives where an arrow key leads; `at` is null for the first.
   */
  constructor(box, describe, step) {
    Object.assign(this, { box, describe });
    box.append(this.#tip);
    box.tabIndex = 0;
    box.onpointerdown = box.onpointermove = ({ clientX, clientY }) => {
      const { left, top } = box.getBoundingClientRect();
      this.#move([clientX - left, clientY - top]);
    };
    // A finger leaves as soon as it lifts, before anything has been read.
    box.onpointerleave = ({ pointerType }) => pointerType === "touch" || this.#move(null);
    box.onblur = () => box.matches(":hover") || this.#move(null);
    box.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#move(null);
      if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.#move(
        step(this.at, ...ARROWS[event.key].map((way) => way * (event.shiftKey ? LEAP : 1))),
      );
    });
  }

  /** Says again what is at the place. Call it whenever the drawing changes. */
  refresh() {
    const words = this.at && this.describe(...this.at);
    this.#tip.hidden = !words;
    this.box.classList.toggle("pointed", !!words);
    if (!words) return;
    show(this.#tip, words);
    const [left, top] = this.at;
    const { offsetWidth: width, offsetHeight: height, style } = this.#tip;
    const within = (place, room) => `${Math.max(0, Math.min(place, room))}px`;
    const { clientWidth, clientHeight } = this.box;
    style.left = within(
      left < clientWidth / 2 ? left + GAP : left - GAP - width,
      clientWidth - width,
    );
    style.top = within(
      top < clientHeight / 2 ? top + GAP : top - GAP - height,
      clientHeight - height,
    );
  }

  #move(at) {
    this.at = at;
    this.refresh();
  }
}
