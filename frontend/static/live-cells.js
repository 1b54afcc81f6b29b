// What the kernel is told of each cell. The kernel does the thinking.

/** @import { ICellModel, ICodeCellModel } from "@jupyterlab/cells" */
/** @import { INotebookModel } from "@jupyterlab/notebook" */

/** @typedef {ReturnType<ICodeCellModel["outputs"]["toJSON"]>[number]} Output */
/** @typedef {{ outputs: Output[], trusted: boolean }} Before What a cell showed before a run. */
/**
 * @typedef {object} Description
 * @property {string} id
 * @property {string} type
 * @property {string} source
 * @property {string[]} stamps Its outputs' records, as JSON.
 * @property {string[]} shows Its outputs' types and media types.
 * @property {number | null} count
 * @property {boolean} pending
 */

export const KEY = "notebook_chat";
const LONGEST_CODE = 110_000;

/** @param {string} source */
export const mentionsChat = (source) => /%chat|notebook_chat/.test(source);

/** @param {ICellModel | undefined} cell */
export const asCode = (cell) =>
  cell?.type === "code" ? /** @type {ICodeCellModel} */ (cell) : undefined;

/** @param {Output} output */
export const recordOf = (output) => Object(output.metadata)[KEY];

export class Cells {
  /** @type {WeakMap<ICellModel, Description | null>} Null once it has changed. */
  #described = new WeakMap();
  /** @type {Map<string, Before>} The cells that are queued or running. */
  #pending = new Map();

  /** @param {INotebookModel} model */
  constructor(model) {
    this.model = model;
  }

  get anyPending() {
    return this.#pending.size > 0;
  }

  /** @param {string} id */
  find(id) {
    return [...this.model.cells].find((cell) => cell.id === id);
  }

  /** A cell that has not changed gives the same object as last time. */
  describeAll() {
    return Array.from(this.model.cells, (cell) => this.describe(cell));
  }

  /** @param {ICellModel} cell */
  describe(cell) {
    const known = this.#described.get(cell);
    if (known) return known;
    if (known === undefined) {
      const forget = () => this.#forget(cell);
      cell.contentChanged.connect(forget);
      cell.sharedModel.changed.connect(forget);
    }
    const source = cell.sharedModel.getSource();
    const outputs = this.outputsOf(cell);
    const records = outputs.map(recordOf).filter((record) => record !== undefined);
    const kinds = outputs.flatMap((each) => [each.output_type, ...Object.keys(each.data ?? {})]);
    const description = {
      id: cell.id,
      type: cell.type,
      source: source.includes("%%chat") ? source : source.slice(0, LONGEST_CODE),
      stamps: records.map((record) => JSON.stringify(record)),
      shows: [...new Set(kinds)],
      count: asCode(cell)?.executionCount ?? null,
      pending: this.#pending.has(cell.id),
    };
    this.#described.set(cell, description);
    return description;
  }

  /**
   * Running a cell clears it at once, so one that waits its turn counts as it was before.
   *
   * @param {ICellModel} cell
   */
  outputsOf(cell) {
    return this.#pending.get(cell.id)?.outputs ?? asCode(cell)?.outputs.toJSON() ?? [];
  }

  /**
   * @param {ICellModel} cell One that is about to run.
   * @returns {Before}
   */
  before(cell) {
    const outputs = mentionsChat(cell.sharedModel.getSource()) ? this.outputsOf(cell) : [];
    return { outputs, trusted: this.#pending.get(cell.id)?.trusted ?? cell.trusted };
  }

  /**
   * @param {ICellModel} cell
   * @param {Before} before
   * @returns {() => boolean} Ends the wait. False if the cell has been run again meanwhile.
   */
  wait(cell, before) {
    const { id } = cell;
    this.#pending.set(id, before);
    this.#forget(cell);
    return () => {
      if (this.#pending.get(id) !== before) return false;
      this.#pending.delete(id);
      this.#forget(cell.isDisposed ? this.find(id) : cell);
      return true;
    };
  }

  /** @param {ICellModel | undefined} cell */
  #forget(cell) {
    if (cell && this.#described.has(cell)) this.#described.set(cell, null);
  }
}
