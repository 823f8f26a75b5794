import { resolve } from "node:path";
import ts from "typescript";
import type { Plugin } from "vite";
import type { Global, Word } from "../src/editor/words.ts";

const MODULE = "virtual:dialect";
const DECLARATIONS = resolve(import.meta.dirname, "../../skills/workflow-authoring/convoke.d.ts");

function readGlobals(): Global[] {
  const program = ts.createProgram([DECLARATIONS], { lib: ["lib.es2023.d.ts"], types: [] });
  const checker = program.getTypeChecker();
  const file = program.getSourceFile(DECLARATIONS);
  if (!file) throw new Error(`${DECLARATIONS} is missing`);

  const isOurs = (symbol: ts.Symbol) => symbol.declarations?.some((it) => it.getSourceFile() === file);
  const typeOf = (symbol: ts.Symbol) => checker.getNonNullableType(checker.getTypeOfSymbol(symbol));
  const membersOf = (type: ts.Type) => checker.getPropertiesOfType(type).filter(isOurs).map(word);
  // The overload with the fewest required parameters is the plainest.
  const signatureOf = (symbol: ts.Symbol) =>
    typeOf(symbol)
      .getCallSignatures()
      .toSorted((a, b) => required(a) - required(b))[0];
  const parametersOf = (signature: ts.Signature) => signature.getDeclaration().parameters;
  const required = (signature: ts.Signature) =>
    parametersOf(signature).filter((it) => !it.questionToken && !it.dotDotDotToken).length;

  function word(symbol: ts.Symbol): Word {
    const signature = signatureOf(symbol);
    const parameters =
      signature &&
      parametersOf(signature).map(
        (it) => `${it.dotDotDotToken ? "..." : ""}${it.name.getText()}${it.questionToken ? "?" : ""}`,
      );
    const comment = signature?.getDocumentationComment(checker) ?? [];
    return {
      label: symbol.name,
      detail: parameters && `(${parameters.join(", ")})`,
      info: ts.displayPartsToString(comment.length > 0 ? comment : symbol.getDocumentationComment(checker)),
    };
  }

  const globals = checker.getSymbolsInScope(file, ts.SymbolFlags.Value).filter(isOurs);
  return globals.map((symbol) => {
    const options = signatureOf(symbol)?.parameters.find(({ name }) => name === "options");
    return { ...word(symbol), members: membersOf(typeOf(symbol)), options: options ? membersOf(typeOf(options)) : [] };
  });
}

/** Gives the editor the script's globals, from the declarations that authors are given. */
export function dialect(): Plugin {
  return {
    name: "dialect",
    resolveId: (id) => (id === MODULE ? `\0${MODULE}` : undefined),
    load: (id) => (id === `\0${MODULE}` ? `export default ${JSON.stringify(readGlobals())}` : undefined),
  };
}
