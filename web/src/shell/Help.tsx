import { Dialog } from "../ui/Dialog";

const KEYS = [
  ["g r", "Go to the runs"],
  ["g n", "Write a workflow"],
  ["g f", "Go to the fleet"],
  ["/", "Search"],
  ["j k", "Move down and up a list"],
  ["Enter", "Open"],
  ["Esc", "Close the agent or the dialog"],
  ["[ ]", "Previous and next agent"],
  ["1 … 9", "Switch between a run's views"],
  ["p", "Pause or continue"],
  ["x", "Stop"],
  ["r", "Resume"],
  ["s", "Save the script"],
  ["Ctrl/⌘ Enter", "Run what is in the editor"],
  ["Ctrl/⌘ s", "Save what is in the editor"],
] as const;

export function Help({ onClose }: { onClose: () => void }) {
  return (
    <Dialog title="Keys" onClose={onClose}>
      <dl className="keys">
        {KEYS.map(([keys, meaning]) => (
          <div key={keys} className="row">
            <dt className="grow">{meaning}</dt>
            <dd className="row">{keys.split(" ").map((key) => (key === "…" ? key : <kbd key={key}>{key}</kbd>))}</dd>
          </div>
        ))}
      </dl>
    </Dialog>
  );
}
