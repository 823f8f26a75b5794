import { readFileSync } from "node:fs";
import type { Plugin } from "vite";

/** Vite lists the licences of code only, and the fonts' must travel with them too. */
export function fontLicences(...fonts: string[]): Plugin {
  return {
    name: "font-licences",
    generateBundle() {
      for (const font of fonts) {
        const source = readFileSync(new URL(`../node_modules/@fontsource-variable/${font}/LICENSE`, import.meta.url));
        this.emitFile({ type: "asset", fileName: `licenses-${font}.txt`, source });
      }
    },
  };
}
