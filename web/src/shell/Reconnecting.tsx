import { WifiOff } from "lucide-react";

export function Reconnecting() {
  return (
    <p className="pill reconnecting" data-tone="amber" role="status">
      <WifiOff />
      Reconnecting. What you see may be out of date.
    </p>
  );
}
