import type { ReactNode } from "react";

type Columns<T> = Record<string, (row: T) => ReactNode>;

interface Props<T> {
  title: string;
  rows: T[];
  id: (row: T) => string | number;
  /** What to say when there are no rows. */
  empty: string;
  columns: Columns<T>;
  /** Columns of numbers, which follow the others. */
  figures?: Columns<T>;
}

export function Table<T>({ title, rows, id, empty, columns, figures = {} }: Props<T>) {
  const all = Object.entries({ ...columns, ...figures });
  const kind = (name: string) => (name in figures ? "number figure" : undefined);
  return (
    <section className="stack titled">
      <h2>{title}</h2>
      <div className="card">
        {rows.length === 0 ? (
          <p className="padded muted">{empty}</p>
        ) : (
          <table aria-label={title}>
            <thead>
              <tr>
                {all.map(([name]) => (
                  <th key={name} className={kind(name)}>
                    {name}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {rows.map((row) => (
                <tr key={id(row)}>
                  {all.map(([name, cell]) => (
                    <td key={name} className={kind(name)}>
                      {cell(row)}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        )}
      </div>
    </section>
  );
}
