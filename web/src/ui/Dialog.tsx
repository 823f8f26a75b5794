import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { Button } from "./controls";
import { Problem } from "./feedback";

interface Props {
  title: string;
  children: ReactNode;
  onClose: () => void;
  /** The dialog closes once this has succeeded, and shows its error otherwise. */
  action?: { label: string; run: () => Promise<unknown>; danger?: boolean; disabled?: boolean };
}

export function Dialog({ title, children, onClose, action }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const close = () => dialog.current?.close();
  const submit = useMutation({ mutationFn: async () => action?.run(), onSuccess: close });
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          submit.mutate();
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        <Problem error={submit.error} />
        <footer className="row">
          <Button onClick={close}>{action ? "Back" : "Close"}</Button>
          {action && (
            <Button
              type="submit"
              look={action.danger ? "danger" : "primary"}
              disabled={action.disabled || submit.isPending}
            >
              {action.label}
            </Button>
          )}
        </footer>
      </form>
    </dialog>
  );
}
