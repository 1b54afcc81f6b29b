// Makes the editor of a code cell one for prose, for as long as the cell is a chat cell.

/** @import { Extension } from "@codemirror/state" */
/** @import { CodeEditor } from "@jupyterlab/codeeditor" */
/** @import { IEditorExtensionRegistry, IEditorLanguageRegistry } from "@jupyterlab/codemirror" */
/** @import { Plugin, Shared } from "./shared.js" */
import { isChatCell, magicLine } from "./chat-cell.js";
import { proseLanguage } from "./prose-language.js";
import { proseMarks } from "./prose-marks.js";

// Nothing closes itself. Comments stay Python's, so that a chat cell can be commented out.
const TYPING = [{ closeBrackets: { brackets: [] }, commentTokens: { line: "#" } }];

/**
 * A file has no cell type, and a console's cell has no notebook.
 *
 * @param {CodeEditor.IModel} model
 */
function isNotebookCode({ sharedModel: cell }) {
  return "cell_type" in cell && cell.cell_type === "code" && "notebook" in cell && !!cell.notebook;
}

/**
 * @param {Shared} shared
 * @returns {Promise<Plugin>}
 */
export async function plugin(shared) {
  const { Compartment, EditorState, Prec } = await shared("@codemirror/state");
  const { EditorView } = await shared("@codemirror/view");
  const { EditorExtensionRegistry, IEditorExtensionRegistry, IEditorLanguageRegistry } =
    await shared("@jupyterlab/codemirror");
  const makeLanguage = await proseLanguage(shared);
  const marks = await proseMarks(shared);

  return {
    id: "notebook-chat:prose",
    description: "Shows chat cells as prose.",
    autoStart: true,
    requires: [IEditorExtensionRegistry, IEditorLanguageRegistry],
    /**
     * @param {IEditorExtensionRegistry} extensions
     * @param {IEditorLanguageRegistry} languages
     */
    activate(_app, extensions, languages) {
      const asProse = [
        Prec.highest([EditorState.languageData.of(() => TYPING), makeLanguage(languages)]),
        EditorView.lineWrapping,
        marks,
      ];
      /** @type {Extension} */
      const asCode = [];

      const slot = new Compartment();
      const follow = EditorState.transactionExtender.of(({ newDoc, startState }) => {
        const wanted = magicLine(newDoc.iterLines()) ? asProse : asCode;
        return slot.get(startState) === wanted ? null : { effects: slot.reconfigure(wanted) };
      });

      extensions.addExtension({
        name: "notebook-chat:prose",
        factory({ model }) {
          if (!isNotebookCode(model)) return null;
          const first = isChatCell(model.sharedModel.getSource()) ? asProse : asCode;
          return EditorExtensionRegistry.createImmutableExtension([slot.of(first), follow]);
        },
      });
    },
  };
}
