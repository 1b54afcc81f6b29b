// Adds Copy and Insert as cell to each code block of a reply, on the page alone: the output that
// is saved stays as the kernel made it.
//
// code-buttons.css picks the blocks and starts an animation on each. Listening for that costs
// nothing until there is a block, and finds it however it came: in an output, a widget or a scroll.

/** @import { INotebookTracker } from "@jupyterlab/notebook" */
/** @import { Plugin, Shared } from "./shared.js" */
import { editNewCell } from "./new-cell.js";

const COPIED_MILLISECONDS = 1500;

/**
 * @param {string} label
 * @param {(button: HTMLButtonElement) => Promise<void>} action
 */
function makeButton(label, action) {
  const button = document.createElement("button");
  button.type = "button";
  button.setAttribute("aria-label", label);
  button.addEventListener("click", () => void action(button));
  button.addEventListener("keydown", (event) => {
    // The notebook would take Enter to mean "edit this cell". Shift+Enter stays its own.
    const modified = event.shiftKey || event.ctrlKey || event.altKey || event.metaKey;
    if (!modified && (event.key === "Enter" || event.key === " ")) event.stopPropagation();
  });
  return button;
}

/**
 * @param {Shared} shared
 * @returns {Promise<Plugin>}
 */
export async function plugin(shared) {
  const { Clipboard } = await shared("@jupyterlab/apputils");
  const { INotebookTracker } = await shared("@jupyterlab/notebook");

  /** @param {Element} block */
  function copyButton(block) {
    return makeButton("Copy", async (button) => {
      try {
        await navigator.clipboard.writeText(block.textContent);
      } catch {
        // A page served over plain HTTP has no `navigator.clipboard`.
        Clipboard.copyToSystem(block.textContent);
        button.focus(); // copying that way takes the focus
      }
      button.setAttribute("aria-label", "Copied");
      setTimeout(() => button.setAttribute("aria-label", "Copy"), COPIED_MILLISECONDS);
    });
  }

  /**
   * @param {Element} block
   * @param {INotebookTracker} tracker
   */
  function addButtons(block, tracker) {
    const row = document.createElement("div");
    row.className = "nbc-code-buttons";
    row.append(copyButton(block));
    // A console, or an output in a tab of its own, has no cell to insert under.
    const notebook = tracker.find((panel) => panel.node.contains(block))?.content;
    if (notebook) {
      const insert = () => {
        const index = notebook.widgets.findIndex((cell) => cell.node.contains(block));
        return editNewCell(notebook, index + 1, block.textContent);
      };
      row.append(makeButton("Insert as cell", insert));
    }
    block.after(row);
  }

  return {
    id: "notebook-chat:code-buttons",
    description: "Adds Copy and Insert as cell to the code blocks of a reply.",
    autoStart: true,
    requires: [INotebookTracker],
    /** @param {INotebookTracker} tracker */
    activate(_app, tracker) {
      document.addEventListener("animationstart", ({ animationName, target }) => {
        if (animationName !== "nbc-code-shown" || !(target instanceof Element)) return;
        // The animation starts again each time that a hidden block is shown.
        if (!target.nextElementSibling?.matches(".nbc-code-buttons")) addButtons(target, tracker);
      });
      const styles = document.createElement("link");
      styles.rel = "stylesheet";
      styles.href = new URL("code-buttons.css", import.meta.url).href;
      document.head.append(styles);
    },
  };
}
