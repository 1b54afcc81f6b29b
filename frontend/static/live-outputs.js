// Writing outputs that the kernel's own messages cannot reach, as after a reload.

/** @import { ICodeCellModel } from "@jupyterlab/cells" */
/** @import { Before, Cells, Output } from "./live-cells.js" */
import { asCode, recordOf } from "./live-cells.js";

const WIDGET = "application/vnd.jupyter.widget-view+json";

/** @typedef {{ cell: string, source: string }} Code */
/** @typedef {{ cell: string, earlier: string, output: Output }} Replace */
/**
 * @typedef {object} Show
 * @property {string} cell
 * @property {string} source
 * @property {string[]} above
 * @property {Output[]} outputs
 * @property {boolean} running
 * @property {number | null} count
 * @property {string[]} inserted
 */

/**
 * Puts another reply in a cell. A page that did not ask does so only if it shows the same one.
 *
 * @param {Cells} cells
 * @param {Replace} message
 * @param {boolean} asked
 */
export function replace(cells, { cell, earlier, output }, asked) {
  const outputs = asCode(cells.find(cell))?.outputs;
  const records = outputs?.toJSON().map(recordOf) ?? [];
  const at = records.findIndex((record) =>
    asked ? record?.turn : record?.answers?.[record.kept ?? 0]?.id === earlier,
  );
  if (at >= 0) outputs?.set(at, output);
}

/**
 * Gives a cell all its outputs. A cell that was never saved is put back.
 *
 * @param {Cells} cells
 * @param {Show} message
 */
export function show(cells, { cell: id, source, above, outputs, running, count, inserted }) {
  const notebook = cells.model.sharedModel;
  const ids = () => notebook.cells.map((cell) => cell.getId());
  if (!cells.find(id)) {
    const places = above.map((each) => ids().indexOf(each));
    notebook.insertCell(Math.max(-1, ...places) + 1, { id, cell_type: "code", source });
  }
  const cell = asCode(cells.find(id));
  if (!cell) return;
  if (running && cell.executionState !== "running" && cell.sharedModel.getSource() !== source) {
    cell.sharedModel.setSource(source);
  }
  cell.outputs.clear();
  cell.trusted = true; // all that it shows now is this kernel's
  for (const output of outputs) cell.outputs.add(output);
  cell.executionCount = count;
  // A cell that has its count is only being regenerated, and no end of a run will follow.
  cell.executionState = running && count === null ? "running" : "idle";
  for (const code of inserted) insertBelow(cells, { cell: id, source: code });
}

/**
 * Puts code below a cell, unless it is there already.
 *
 * @param {Cells} cells
 * @param {Code} message
 */
export function insertBelow(cells, { cell: id, source }) {
  const notebook = cells.model.sharedModel;
  const below = notebook.cells.findIndex((cell) => cell.getId() === id) + 1;
  if (!below || notebook.cells[below]?.getSource() === source) return;
  notebook.insertCell(below, { cell_type: "code", source, metadata: { trusted: true } });
}

/**
 * Gives the cell of a turn's code the code of its new reply.
 *
 * @param {Cells} cells
 * @param {Code} message
 */
export function rewrite(cells, { cell: id, source }) {
  const cell = asCode(cells.find(id));
  cell?.sharedModel.setSource(source);
  cell?.outputs.clear();
}

/**
 * Gives back its reply to a cell that was cleared for a run that never reached the extension.
 *
 * @param {ICodeCellModel} cell
 * @param {Before} before
 */
export function giveBack(cell, { outputs, trusted }) {
  if (!outputs.some(recordOf) || cell.outputs.toJSON().some(recordOf)) return;
  cell.trusted = trusted; // being queued made it trusted, and these outputs may be a stranger's
  for (const output of outputs) {
    if (output.output_type !== "error" && !(WIDGET in Object(output.data)))
      cell.outputs.add(output);
  }
}
