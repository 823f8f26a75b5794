import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";
import { dialect } from "./build/dialect.ts";
import { fontLicences } from "./build/fonts.ts";

const target = process.env.CONVOKE_SERVER ?? "http://127.0.0.1:7420";

export default defineConfig({
  plugins: [react(), dialect(), fontLicences("inter", "jetbrains-mono")],
  // The content security policy allows no font in a data URL.
  build: { assetsInlineLimit: 0, license: { fileName: "licenses.txt" }, reportCompressedSize: false },
  // The server checks Host and Origin, so both must be its own.
  server: { proxy: { "/api": { target, changeOrigin: true, headers: { origin: target } } } },
});
