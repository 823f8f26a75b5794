import type { ReactNode } from "react";
import { Group, Panel, Separator, useDefaultLayout } from "react-resizable-panels";

interface Props {
  /** The name that the sizes are remembered under. */
  id: string;
  orientation?: "horizontal" | "vertical";
  /** The share of the second pane, in percent. */
  share: number;
  first: ReactNode;
  second: ReactNode;
}

export function Split({ id, orientation = "horizontal", share, first, second }: Props) {
  const panelIds = second ? [`${id}-first`, `${id}-second`] : [`${id}-first`];
  const layout = useDefaultLayout({ id, panelIds, storage: localStorage, onlySaveAfterUserInteractions: true });
  return (
    <Group orientation={orientation} defaultLayout={layout.defaultLayout} onLayoutChanged={layout.onLayoutChanged}>
      <Panel id={panelIds[0]} minSize="20%">
        {first}
      </Panel>
      {second && (
        <>
          <Separator className="divider" aria-label="Resize the panes" />
          <Panel id={panelIds[1]} minSize="15%" defaultSize={`${share}%`}>
            {second}
          </Panel>
        </>
      )}
    </Group>
  );
}
