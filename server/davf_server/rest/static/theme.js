// Light or dark: as the system says, until the user chooses.

const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

function apply() {
  root.dataset.theme = localStorage.getItem("davf-theme") ?? (system.matches ? "dark" : "light");
  // A canvas keeps the colours that it was drawn with.
  for (const drawing of document.querySelectorAll(".drawing")) drawing.redraw();
}

export function startTheme(button) {
  button.onclick = () => {
    localStorage.setItem("davf-theme", root.dataset.theme === "dark" ? "light" : "dark");
    apply();
  };
  system.onchange = apply;
  apply();
}

/** The value of a custom property of page.css, such as "muted". */
export const themed = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();

// Each is legible on both backgrounds.
// prettier-ignore
const LINE_COLOURS = [
  "#4c7dfa", "#f0821e", "#17b08a", "#e5488a", "#9a6cf0",
  "#c7a400", "#1fb0d6", "#e2503c", "#74ad2c", "#8a93a6",
];

export const lineColour = (index) => LINE_COLOURS[index % LINE_COLOURS.length];
