import "./styles/base.css";
import "./styles/controls.css";
import "./styles/data.css";
import "./styles/text.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { queries } from "./api/client";
import { takeTokenFromAddress } from "./api/session";
import { App } from "./shell/App";
import { applyTheme } from "./shell/ThemeButton";

takeTokenFromAddress();
applyTheme();

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <App />
  </QueryClientProvider>,
);
