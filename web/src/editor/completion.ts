import globals from "virtual:dialect";
import type { CompletionContext } from "@codemirror/autocomplete";
import { completionPath, javascriptLanguage } from "@codemirror/lang-javascript";
import { syntaxTree } from "@codemirror/language";
import type { Word } from "./words";

const named = (name: string | undefined) => globals.find(({ label }) => label === name);

/** The options of the global whose options object the cursor is naming a key of. */
function optionsAt({ state, pos }: CompletionContext) {
  const node = syntaxTree(state).resolveInner(pos, -1);
  const object = node.name === "PropertyDefinition" ? node.parent?.parent : node.name === "{" ? node.parent : node;
  const callee = object?.name === "ObjectExpression" && object.parent?.name === "ArgList" && object.parent.prevSibling;
  return callee ? named(state.sliceDoc(callee.from, callee.to))?.options : undefined;
}

function wordsAt(context: CompletionContext): Word[] | undefined {
  const options = optionsAt(context);
  if (options) return options;
  const path = completionPath(context)?.path;
  if (!path || path.length > 1) return undefined;
  return path.length === 0 ? globals : named(path[0])?.members;
}

export const dialectCompletion = javascriptLanguage.data.of({
  autocomplete(context: CompletionContext) {
    const typed = context.matchBefore(/[\w$]+/);
    if (!typed && !context.explicit && !context.matchBefore(/\./)) return null;
    const words = wordsAt(context);
    return words ? { from: typed?.from ?? context.pos, options: words, validFor: /^[\w$]*$/ } : null;
  },
});
