// Gives the kernel the notebook as this page shows it, saved or not.

/** @import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook" */
/** @import { Plugin, Shared } from "./shared.js" */
import { Link } from "./live-link.js";

/**
 * @param {Shared} shared
 * @returns {Promise<Plugin>}
 */
export async function plugin(shared) {
  const { INotebookTracker, NotebookActions } = await shared("@jupyterlab/notebook");
  const { KernelMessage } = await shared("@jupyterlab/services");
  /** @type {WeakMap<object, Link>} By the notebook's model, which its views share. */
  const links = new WeakMap();

  /** @param {NotebookPanel} panel */
  async function watch({ context, node }) {
    await context.ready;
    if (context.isDisposed) return;
    const link = links.get(context.model) ?? new Link(context, KernelMessage.createMessage);
    links.set(context.model, link);

    /** @type {Element | null} */
    let pressed = null;
    const beforeWidget = (/** @type {MouseEvent} */ event) => {
      const button = event.target instanceof Element && event.target.closest(".nbc-live button");
      if (!button) return;
      // The second half of a double click must not press the button that took the first's place.
      if (event.detail > 1 && button !== pressed && button.textContent?.trim() === "Stop") {
        event.stopPropagation();
        return;
      }
      pressed = button;
      link.report();
    };
    node.addEventListener("click", beforeWidget, true);
  }

  return {
    id: "notebook-chat:live",
    description: "Tells the kernel which cells stand above a chat cell.",
    autoStart: true,
    requires: [INotebookTracker],
    /** @param {INotebookTracker} tracker */
    activate(_, tracker) {
      tracker.forEach(watch);
      tracker.widgetAdded.connect((_, panel) => watch(panel));
      NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
        if (notebook.model) links.get(notebook.model)?.schedule(cell.model);
      });
    },
  };
}
