import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { TriangleAlert } from "lucide-react";
import { useState } from "react";
import { api, body, queries } from "../api/client";
import { Field } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Notice, Problem } from "../ui/feedback";

interface Props {
  name: string;
  script: string;
  onSaved?: (name: string) => void;
  onClose: () => void;
}

export function SaveDialog({ script, onSaved, onClose, ...suggested }: Props) {
  const [name, setName] = useState(suggested.name);
  const [chosen, setChosen] = useState<string>();
  const places = useQuery({
    queryKey: ["save-locations", name],
    queryFn: () => body(api.GET("/api/save-locations", { params: { query: { name } } })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const options = places.data?.options ?? [];
  const location = (options.find((option) => option.location === chosen) ?? options[0])?.location;
  const overwrite = places.data?.existing.some((holder) => holder === location) ?? false;

  async function save() {
    await body(api.POST("/api/saved", { body: { name, script, location, overwrite } }));
    await queries.invalidateQueries({ queryKey: ["workflows"] });
    onSaved?.(name);
  }

  return (
    <Dialog
      title="Save the workflow"
      onClose={onClose}
      action={{
        label: overwrite ? "Overwrite" : "Save",
        danger: overwrite,
        run: save,
        disabled: !location || places.isPlaceholderData,
      }}
    >
      <Field label="Name" required value={name} onChange={(event) => setName(event.target.value)} />
      <fieldset className="stack" aria-label="Scope">
        {options.map((option) => (
          <label key={option.location} className="row">
            <input
              type="radio"
              name="scope"
              checked={option.location === location}
              onChange={() => setChosen(option.location)}
            />
            <strong className="status">{option.label}</strong>
            <span className="clip muted mono" title={option.dir}>
              {option.display}
            </span>
          </label>
        ))}
      </fieldset>
      <p className="muted">
        Afterwards, <code>convoke run {name}</code> runs it.
      </p>
      <Problem error={places.error} />
      {overwrite && (
        <Notice tone="amber" icon={TriangleAlert} role="alert">
          A workflow of that name is saved there already. Saving replaces it.
        </Notice>
      )}
    </Dialog>
  );
}
