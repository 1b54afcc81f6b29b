// The language of a chat cell's editor: Markdown below the `%%chat` line, and plain text above.
//
// Markdown is laid over a tree of one node, rather than being the language itself. JupyterLab's
// completer offers the leaves of the tree, and Markdown's (`**`, a whole paragraph) would crowd
// out what the kernel offers. It does not look into an overlay.

/** @import { IEditorLanguageRegistry } from "@jupyterlab/codemirror" */
/** @import { Input, Parser, TreeFragment } from "@lezer/common" */
/** @import { Shared } from "./shared.js" */
import { magicLine } from "./chat-cell.js";

/** @param {string} source */
function bodyStart(source) {
  const lines = source.split("\n");
  return lines.slice(0, magicLine(lines)).join("\n").length + 1;
}

/** @param {Shared} shared */
export async function proseLanguage(shared) {
  const { Language, ParseContext, defineLanguageFacet, indentNodeProp, languageDataProp } =
    await shared("@codemirror/language");
  const { NodeType, Parser, Tree, parseMixed } = await shared("@lezer/common");
  const data = defineLanguageFacet();
  const keepIndent = () => null;
  const top = NodeType.define({
    id: 0,
    name: "ChatCell",
    top: true,
    props: [
      [languageDataProp, data],
      [indentNodeProp, keepIndent],
    ],
  });

  class ChatParser extends Parser {
    /** @type {Parser | undefined} */
    #markdown;
    #languages;

    /** @param {IEditorLanguageRegistry} languages */
    constructor(languages) {
      super();
      this.#languages = languages;
    }

    /** It is fetched when the first chat cell shows, and CodeMirror then parses again. */
    #markdownParser() {
      this.#markdown ??= ParseContext.getSkippingParser(
        this.#languages.getLanguage("text/x-markdown").then((found) => {
          this.#markdown = found?.support?.language.parser ?? ParseContext.getSkippingParser();
        }),
      );
      return this.#markdown;
    }

    /**
     * @param {Input} input
     * @param {readonly TreeFragment[]} fragments
     * @param {readonly { from: number, to: number }[]} ranges
     */
    createParse(input, fragments, ranges) {
      const to = input.length;
      const from = bodyStart(input.read(0, to));
      const advance = () => new Tree(top, [], [], to);
      const whole = { advance, parsedPos: to, stopAt() {}, stoppedAt: null };
      const body = from < to ? { parser: this.#markdownParser(), overlay: [{ from, to }] } : null;
      return parseMixed(() => body)(whole, input, fragments, ranges);
    }
  }

  return (/** @type {IEditorLanguageRegistry} */ languages) =>
    new Language(data, new ChatParser(languages), [], "chat");
}
