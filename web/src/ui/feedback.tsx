import { CircleAlert, LoaderCircle, type LucideIcon } from "lucide-react";
import { Component, type ReactNode, Suspense } from "react";

export type Tone = "grey" | "blue" | "green" | "amber" | "red" | "violet";

interface NoticeProps {
  tone: Tone;
  icon?: LucideIcon;
  role?: "alert" | "status";
  children: ReactNode;
}

export function Notice({ tone, icon: Icon = CircleAlert, role, children }: NoticeProps) {
  return (
    <div className="notice" data-tone={tone} role={role}>
      <Icon />
      <div className="stack grow">{children}</div>
    </div>
  );
}

export function Problem({ error }: { error: Error | null }) {
  return (
    error && (
      <Notice tone="red" role="alert">
        <p className="plain">{error.message}</p>
      </Notice>
    )
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

/** Stands in for something that is on its way, or says why it will not come. */
export function Pending({ error }: { error?: Error | null }) {
  if (error) {
    return (
      <Empty title="This cannot be shown">
        <p role="alert">{error.message}</p>
      </Empty>
    );
  }
  return (
    <div className="empty" role="status" aria-label="Loading">
      <LoaderCircle className="spin" />
    </div>
  );
}

/** Keeps a part that is still loading, or that broke, from taking the page with it. */
export class Boundary extends Component<{ fallback?: ReactNode; children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  override render() {
    const { fallback, children } = this.props;
    if (!this.state.error) return <Suspense fallback={fallback ?? <Pending />}>{children}</Suspense>;
    if (fallback) return fallback;
    return (
      <Empty title="This view failed">
        <p role="alert">{this.state.error.message}</p>
        <a className="link" href={location.href}>
          Reload the page
        </a>
      </Empty>
    );
  }
}

export function Fact({ name, children }: { name: string; children: ReactNode }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

/** A bar of shares of `total`. It only repeats figures that stand beside it. */
export function Meter({ total, parts }: { total: number; parts: Partial<Record<Tone, number>> }) {
  return (
    <div className="meter" aria-hidden>
      {Object.entries(parts).map(
        ([tone, amount]) =>
          amount > 0 && <span key={tone} data-tone={tone} style={{ width: `${(100 * amount) / total}%` }} />,
      )}
    </div>
  );
}
