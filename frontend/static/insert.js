// The command that inserts a chat cell. Its toolbar button and shortcut are in schema/insert.json,
// so that a user can change them in the settings.

/** @import { ICommandPalette } from "@jupyterlab/apputils" */
/** @import { INotebookTracker } from "@jupyterlab/notebook" */
/** @import { Plugin, Shared } from "./shared.js" */
import { editNewCell } from "./new-cell.js";

const COMMAND = "notebook-chat:insert-below";
const BUBBLE = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
  <path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M4 3h16a2 2 0 0 1 2 2v12a2 2 0 0
    1-2 2H7l-5 4V5a2 2 0 0 1 2-2zm7 3.5V10H7.5v2H11v3.5h2V12h3.5v-2H13V6.5z"/></svg>`;

/**
 * @param {Shared} shared
 * @returns {Promise<Plugin>}
 */
export async function plugin(shared) {
  const { ICommandPalette } = await shared("@jupyterlab/apputils");
  const { INotebookTracker } = await shared("@jupyterlab/notebook");
  const { LabIcon } = await shared("@jupyterlab/ui-components");
  const icon = new LabIcon({ name: "notebook-chat:insert", svgstr: BUBBLE });

  return {
    id: "notebook-chat:insert",
    description: "Adds a command that inserts a chat cell.",
    autoStart: true,
    requires: [INotebookTracker],
    optional: [ICommandPalette],
    /**
     * @param {INotebookTracker} tracker
     * @param {ICommandPalette | null} palette
     */
    activate(app, tracker, palette) {
      app.commands.addCommand(COMMAND, {
        label: "Insert Chat Cell Below",
        caption: "Insert a chat cell below",
        icon: (args) => (args.toolbar ? icon : undefined),
        // A toolbar's button stays enabled while another tab has the focus, as its neighbours do.
        isEnabled: (args) =>
          Boolean(args.toolbar) ||
          (tracker.currentWidget !== null && tracker.currentWidget === app.shell.currentWidget),
        async execute() {
          const notebook = tracker.currentWidget?.content;
          if (notebook) await editNewCell(notebook, notebook.activeCellIndex + 1, "%%chat\n");
        },
      });
      palette?.addItem({ command: COMMAND, category: "Notebook Cell Operations" });
    },
  };
}
