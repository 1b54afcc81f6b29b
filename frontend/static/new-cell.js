// Adding a code cell to a notebook.

/** @import { Notebook } from "@jupyterlab/notebook" */

/**
 * Inserts a code cell, as one step to undo, and gives it the keyboard with the cursor at its end.
 *
 * @param {Notebook} notebook
 * @param {number} index
 * @param {string} source
 */
export async function editNewCell(notebook, index, source) {
  // As in JupyterLab's own new cells: one that lacks the mark makes the notebook untrusted.
  const metadata = { trusted: true };
  notebook.model?.sharedModel.insertCell(index, { cell_type: "code", source, metadata });
  const cell = notebook.widgets[index];
  if (!cell) return;
  notebook.activeCellIndex = index;
  notebook.deselectAll();
  notebook.mode = "edit";
  // In a windowed notebook, a cell has no editor until it has been in view.
  await notebook.scrollToItem(index).catch(() => undefined); // rejects if another scroll begins
  await cell.ready;
  const editor = cell.editor;
  if (!editor || notebook.activeCell !== cell) return;
  const line = editor.lineCount - 1;
  editor.setCursorPosition({ line, column: editor.getLine(line)?.length ?? 0 });
  editor.focus();
}
