// The link between one open notebook and its kernel.

/** @import { ICellModel } from "@jupyterlab/cells" */
/** @import { NotebookPanel } from "@jupyterlab/notebook" */
/** @import { Kernel, KernelMessage } from "@jupyterlab/services" */
/** @import { Before } from "./live-cells.js" */
/** @import { Code, Replace, Show } from "./live-outputs.js" */
import { isChatCell } from "./chat-cell.js";
import { asCode, Cells, KEY, mentionsChat } from "./live-cells.js";
import { giveBack, insertBelow, replace, rewrite, show } from "./live-outputs.js";
import { MOST_CHARACTERS, Reports } from "./live-reports.js";

/**
 * @typedef {{ page: string, serial: number } & (
 *   | { action: "have", report: number }
 *   | { action: "fetch", cells: string[], outputs: boolean }
 *   | ({ action: "replace" } & Replace)
 *   | ({ action: "show" } & Show)
 *   | ({ action: "insert" | "rewrite" } & Code)
 * )} FromKernel
 */

const QUIET_MILLISECONDS = 150;

export class Link {
  #cells;
  #reports;
  #context;
  #createMessage;
  /** @type {WeakSet<Kernel.IKernelConnection>} */
  #joined = new WeakSet();
  /** Names the kernel's process, so a restart changes it. */
  #process = "";
  /** @type {{ cell: ICellModel, before: Before } | null} */
  #scheduled = null;
  /** @type {{ base: number } | null} For cells that are started together. */
  #batch = null;
  #timer = 0;
  /** @type {Set<string>} Cells that were taken out as they ran, and so may have missed outputs. */
  #cutOff = new Set();

  /**
   * @param {NotebookPanel["context"]} context
   * @param {typeof KernelMessage.createMessage} createMessage
   */
  constructor(context, createMessage) {
    this.#context = context;
    this.#createMessage = createMessage;
    this.#cells = new Cells(context.model);
    this.#reports = new Reports(this.#cells);
    context.sessionContext.kernelChanged.connect(() => this.#join());
    context.model.cells.changed.connect(() => {
      this.#reportSoon();
      if (this.#cutOff.size) queueMicrotask(() => this.#askForMissed());
    });
    context.model.contentChanged.connect(() => this.#cells.anyPending && this.#reportSoon());
    this.#join();
  }

  get #kernel() {
    return this.#context.sessionContext.session?.kernel;
  }

  /** @param {ICellModel} cell One whose outputs are about to be cleared for a run. */
  schedule(cell) {
    this.#scheduled = { cell, before: this.#cells.before(cell) };
  }

  /** Tells the kernel how the notebook is now, without waiting for the cells that it runs. */
  report() {
    if (this.#reports.received) this.#send(this.#reports.next(this.#reports.received));
  }

  #reportSoon() {
    if (!this.#reports.received || this.#timer) return;
    this.#timer = window.setTimeout(() => {
      this.#timer = 0;
      if (!this.#context.isDisposed && this.#reports.outdated) this.report();
    }, QUIET_MILLISECONDS);
  }

  #askForMissed() {
    const reports = this.#reports;
    if (this.#context.isDisposed || !reports.received) return;
    const missed = [...this.#cutOff].filter((id) => this.#cells.find(id));
    for (const id of missed) this.#cutOff.delete(id);
    if (missed.length) this.#send({ ...reports.next(reports.received), hello: true, missed });
  }

  #join() {
    const kernel = this.#kernel;
    this.#forgetKernel();
    if (!kernel || this.#joined.has(kernel)) return;
    this.#joined.add(kernel);
    kernel.iopubMessage.connect((_, message) => this.#hear(message));
    kernel.statusChanged.connect((_, status) => status.includes("start") && this.#forgetKernel());

    // JupyterLab has no hook for a request's metadata, and only that reaches the kernel together
    // with the cell that loads the extension.
    const execute = kernel.requestExecute.bind(kernel);
    kernel.requestExecute = (content, disposeOnDone, metadata) => {
      const scheduled = this.#scheduled;
      if (!scheduled || scheduled.cell.id !== metadata?.cellId) {
        return execute(content, disposeOnDone, metadata);
      }
      this.#scheduled = null;
      return this.#run(scheduled.cell, scheduled.before, content.code, (report) =>
        execute(content, disposeOnDone, report ? { ...metadata, [KEY]: report } : metadata),
      );
    };

    // A kernel that outlived an earlier page may have outputs for this one.
    const sources = Array.from(this.#context.model.cells, (cell) => cell.sharedModel.getSource());
    if (kernel.model.execution_state === "busy" || sources.some(mentionsChat)) {
      this.#send({ ...this.#reports.next(0), hello: true });
    }
  }

  #forgetKernel() {
    this.#reports.receive(0);
    this.#reports.seen = 0;
  }

  /**
   * @param {ICellModel} cell
   * @param {Before} before
   * @param {string} code
   * @param {(report?: any) => ReturnType<Kernel.IKernelConnection["requestExecute"]>} execute
   */
  #run(cell, before, code, execute) {
    const [reports, id] = [this.#reports, cell.id];
    const endWait = this.#cells.wait(cell, before);
    const inBatch = this.#batch !== null;
    if (!inBatch) window.setTimeout(() => (this.#batch = null));
    const batch = (this.#batch ??= { base: reports.received });

    const report = batch.base || mentionsChat(code) ? reports.next(batch.base) : undefined;
    // A chat cell fails without the extension, and then the cells after it are not run.
    if (report && (batch.base || isChatCell(code))) batch.base = report.serial;
    const future = execute(report && { ...report, batch: inBatch });

    const end = (/** @type {string} */ status) => {
      if (this.#context.isDisposed) return;
      const ran = status === "ok" || (status === "error" && reports.received > 0);
      const model = cell.isDisposed ? undefined : asCode(cell);
      if (!endWait()) return;
      if (model && !ran) giveBack(model, before);
      if (!model && mentionsChat(code)) this.#cutOff.add(id);
      this.#askForMissed();
    };
    future.done.then(
      (reply) => end(reply.content.status),
      () => end(cell.isDisposed || asCode(cell)?.outputs.length ? "ok" : "cancelled"),
    );
    return future;
  }

  /** @param {object} report */
  #send(report) {
    const kernel = this.#kernel;
    if (!kernel || kernel.status === "dead") return;
    const message = this.#createMessage({
      msgType: "comm_info_request",
      channel: "shell",
      session: kernel.clientId,
      username: kernel.username,
      content: { target_name: KEY },
      metadata: { [KEY]: /** @type {any} */ (report) },
    });
    kernel.sendShellMessage(message).done.catch(() => {}); // a restart cancels it
  }

  /** @param {KernelMessage.IIOPubMessage} message */
  #hear({ header, content }) {
    // Another tab can restart the kernel, of which this one is not told.
    if (header.msg_type !== "status" && header.session !== this.#process) this.#forgetKernel();
    if (header.msg_type !== "status") this.#process = header.session;
    if (!("comm_id" in content) || content.comm_id !== KEY) return;

    const [cells, reports] = [this.#cells, this.#reports];
    const message = /** @type {FromKernel} */ (/** @type {unknown} */ (content.data));
    const isForUs = message.page === reports.page;
    if (message.action === "replace") replace(cells, message, isForUs);
    // The page that asked may have been reloaded since, and this is then the one to change.
    if (message.action === "rewrite") rewrite(cells, message);
    if (!isForUs) return;
    if (message.action === "insert") insertBelow(cells, message);
    if (message.action === "have") reports.receive(message.report);
    if (message.action === "show") show(cells, message);
    if (message.action === "fetch") this.#answer(message.serial, message.cells, message.outputs);
    reports.seen = message.serial;
  }

  /**
   * @param {number} ticket
   * @param {string[]} ids
   * @param {boolean} withOutputs
   */
  #answer(ticket, ids, withOutputs) {
    const cells = this.#cells;
    const found = [...cells.model.cells].filter((cell) => ids.includes(cell.id));
    const whole = JSON.stringify(
      found.map((cell) => ({
        ...cells.describe(cell),
        outputs: withOutputs ? cells.outputsOf(cell) : [],
      })),
    );
    for (let at = 0; at < whole.length; at += MOST_CHARACTERS) {
      const [piece, last] = [
        whole.slice(at, at + MOST_CHARACTERS),
        at + MOST_CHARACTERS >= whole.length,
      ];
      this.#send({ page: this.#reports.page, ticket, piece, last });
    }
  }
}
