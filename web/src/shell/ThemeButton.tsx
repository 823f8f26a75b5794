import { Moon, Sun, SunMoon } from "lucide-react";
import { useState } from "react";
import { Button } from "../ui/controls";

const KEY = "convoke.theme";
const THEMES = {
  system: { icon: SunMoon, next: "light" },
  light: { icon: Sun, next: "dark" },
  dark: { icon: Moon, next: "system" },
} as const;

export function applyTheme() {
  const stored = localStorage.getItem(KEY);
  const theme = stored === "light" || stored === "dark" ? stored : "system";
  document.documentElement.dataset.theme = theme;
  return theme;
}

export function ThemeButton() {
  const [theme, setTheme] = useState<keyof typeof THEMES>(applyTheme);
  function advance() {
    localStorage.setItem(KEY, THEMES[theme].next);
    setTheme(applyTheme());
  }
  return <Button look="quiet" icon={THEMES[theme].icon} title={`Theme: ${theme}`} onClick={advance} />;
}
