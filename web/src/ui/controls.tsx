import { Check, Copy, type LucideIcon, Search as SearchIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useRef, useState } from "react";
import { count } from "./format";
import { useKey } from "./hooks";

interface ButtonProps extends ComponentProps<"button"> {
  icon?: LucideIcon;
  look?: "primary" | "danger" | "quiet";
  /** Presses it. */
  shortcut?: string;
}

export function Button({ icon: Icon, look, shortcut, children, ...rest }: ButtonProps) {
  const button = useRef<HTMLButtonElement>(null);
  return (
    <button
      ref={button}
      type="button"
      className={`button ${look ?? ""}`}
      aria-label={children ? undefined : rest.title}
      {...rest}
    >
      {Icon && <Icon />}
      {children}
      {shortcut && <Shortcut keys={shortcut} action={({ repeat }) => repeat || button.current?.click()} />}
    </button>
  );
}

export function Shortcut({ keys, action }: { keys: string; action: (event: KeyboardEvent) => void }) {
  useKey(keys, action);
  return null;
}

export function CopyButton({ what, text }: { what: string; text: () => string }) {
  const [copied, setCopied] = useState(false);
  // Browsers have no clipboard for a page that is neither local nor on HTTPS.
  if (!window.isSecureContext) return null;
  const copy = () => navigator.clipboard.writeText(text()).then(() => setCopied(true));
  return (
    <Button
      look="quiet"
      icon={copied ? Check : Copy}
      title={`Copy ${what}`}
      onClick={copy}
      onBlur={() => setCopied(false)}
    />
  );
}

export function Field({ label, ...input }: { label: string } & ComponentProps<"input">) {
  return (
    <label className="field">
      <span>{label}</span>
      <input className="input" autoComplete="off" {...input} />
    </label>
  );
}

export function Toggle({
  children,
  onChange,
  ...input
}: {
  children: ReactNode;
  checked: boolean;
  onChange: (on: boolean) => void;
}) {
  return (
    <label className="row">
      <input type="checkbox" onChange={(event) => onChange(event.target.checked)} {...input} />
      {children}
    </label>
  );
}

export function Search({
  label,
  value,
  onChange,
}: {
  label: string;
  value: string;
  onChange: (value: string) => void;
}) {
  const input = useRef<HTMLInputElement>(null);
  useKey("/", () => input.current?.select());
  return (
    <div className="search">
      <SearchIcon />
      <input
        ref={input}
        className="input"
        type="search"
        aria-label={label}
        placeholder={label}
        value={value}
        onChange={(event) => onChange(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
      />
    </div>
  );
}

interface ChoicesProps {
  label: string;
  options: { value: string; label: string; count?: number }[];
  value: string;
  onChange: (value: string) => void;
}

export function Choices({ label, options, value, onChange }: ChoicesProps) {
  return (
    <fieldset className="choices" aria-label={label}>
      {options.map((option) => (
        <button
          key={option.value}
          type="button"
          aria-pressed={option.value === value}
          onClick={() => onChange(option.value)}
        >
          {option.label} {option.count !== undefined && <span className="count">{count(option.count)}</span>}
        </button>
      ))}
    </fieldset>
  );
}
