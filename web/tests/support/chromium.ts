import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const folders = process.env.PATH?.split(delimiter) ?? [];
const found = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);

/** `$CHROMIUM`, or one on the PATH, or else the installed Chrome. */
export const launchOptions = {
  executablePath: process.env.CHROMIUM ?? found,
  channel: process.env.CHROMIUM || found ? undefined : "chrome",
  args: ["--disable-gpu", "--disable-quic"],
};
