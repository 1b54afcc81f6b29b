// The marks in a chat cell's editor: its `%%chat` line, what stands above that, and its mentions.

/** @import { EditorState, Extension } from "@codemirror/state" */
/** @import { EditorView, ViewUpdate } from "@codemirror/view" */
/** @import { Shared } from "./shared.js" */
import { magicLine } from "./chat-cell.js";
import { mentionsIn } from "./mentions.js";

const CODE = new Set(["InlineCode", "FencedCode"]);
const STYLES = {
  ".cm-line.nbc-above": { color: "var(--jp-mirror-editor-comment-color)" },
  ".cm-line.nbc-magic": {
    color: "var(--jp-content-font-color2)",
    borderBottom: "var(--jp-border-width) solid var(--jp-border-color2)",
    paddingBottom: "3px",
  },
  ".cm-line.nbc-magic + .cm-line": { paddingTop: "4px" },
  ".nbc-mention": {
    background: "color-mix(in srgb, var(--jp-brand-color1) 16%, transparent)",
    color: "var(--jp-content-link-color)",
    borderRadius: "3px",
  },
};

/**
 * @param {Shared} shared
 * @returns {Promise<Extension>}
 */
export async function proseMarks(shared) {
  const { syntaxTree } = await shared("@codemirror/language");
  const { Decoration, EditorView, ViewPlugin } = await shared("@codemirror/view");
  const above = Decoration.line({ class: "nbc-above" });
  const magic = Decoration.line({ class: "nbc-magic" });
  const mention = Decoration.mark({ class: "nbc-mention" });

  /**
   * @param {EditorState} state
   * @param {number} position
   */
  function isInCode(state, position) {
    const cursor = syntaxTree(state).resolveInner(position, 1).cursor();
    do {
      if (CODE.has(cursor.name)) return true;
    } while (cursor.parent());
    return false;
  }

  /** @param {EditorView} view */
  function marksOf({ state, viewport }) {
    const { doc } = state;
    const magicNumber = magicLine(doc.iterLines());
    const last = doc.lineAt(viewport.to).number;
    const marks = [];
    for (let number = doc.lineAt(viewport.from).number; number <= last; number += 1) {
      const { from, text } = doc.line(number);
      if (number <= magicNumber) {
        marks.push((number < magicNumber ? above : magic).range(from));
        continue;
      }
      for (const [start, end] of mentionsIn(text)) {
        if (!isInCode(state, from + start)) marks.push(mention.range(from + start, from + end));
      }
    }
    return Decoration.set(marks);
  }

  const marking = ViewPlugin.define(
    (view) => ({
      marks: marksOf(view),
      /** @param {ViewUpdate} change */
      update({ docChanged, viewportChanged, state, startState }) {
        if (docChanged || viewportChanged || syntaxTree(state) !== syntaxTree(startState)) {
          this.marks = marksOf(view);
        }
      },
    }),
    { decorations: ({ marks }) => marks },
  );
  return [marking, EditorView.theme(STYLES)];
}
