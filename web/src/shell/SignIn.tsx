import { setToken } from "../api/session";
import { Button, Field } from "../ui/controls";
import { Notice } from "../ui/feedback";

export function SignIn({ refusal }: { refusal?: string }) {
  return (
    <main className="sign-in card">
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          setToken(String(new FormData(event.currentTarget).get("token")).trim());
        }}
      >
        <img src="/icon.svg" alt="" width={32} height={32} />
        <h1>Sign in to Convoke</h1>
        <p className="muted">
          Open the address that <code>convoke serve</code> printed, or enter your token.
        </p>
        {refusal && (
          <Notice tone="red" role="alert">
            {refusal}
          </Notice>
        )}
        <Field label="Token" name="token" type="password" pattern="\s*[!-~]+\s*" required />
        <Button type="submit" look="primary">
          Sign in
        </Button>
      </form>
    </main>
  );
}
