import { useMutation } from "@tanstack/react-query";
import { MessageCircleQuestion } from "lucide-react";
import { useState } from "react";
import { type Api, api, done, ofRun } from "../api/client";
import { Button } from "../ui/controls";
import { Notice, Problem } from "../ui/feedback";
import { plural } from "../ui/format";
import { Excerpt, Prose } from "../ui/text";
import type { Run } from "./model";

const asText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

export function Checkpoint({ run, question }: { run: Run; question: Api["Question"] }) {
  const [text, setText] = useState(asText(question.default ?? ""));
  const answer = useMutation({
    mutationFn: (answer: unknown) =>
      done(api.POST("/api/runs/{id}/answer", { ...ofRun(run.runId), body: { answer, call: question.call } })),
  });
  const busy = answer.isPending || answer.isSuccess;
  const choices = question.kind === "confirm" ? [true, false] : question.choices;
  const name = (choice: unknown) => (question.kind !== "confirm" ? asText(choice) : choice ? "Yes" : "No");

  return (
    <Notice tone="violet" icon={MessageCircleQuestion}>
      <Excerpt label="Question">
        <Prose text={question.prompt} />
      </Excerpt>
      {run.canControl && (
        <form
          className="row wrap"
          aria-label="Checkpoint"
          onSubmit={(event) => {
            event.preventDefault();
            answer.mutate(text);
          }}
        >
          {question.kind === "input" ? (
            <>
              <textarea
                className="input grow"
                aria-label="Your answer"
                rows={1}
                value={text}
                onChange={(event) => setText(event.target.value)}
              />
              <Button type="submit" look="primary" disabled={busy}>
                Answer
              </Button>
            </>
          ) : (
            [...choices.entries()].map(([index, choice]) => (
              // The second half of a double click would answer the next question unread.
              <Button key={index} disabled={busy} onClick={({ detail }) => detail < 2 && answer.mutate(choice)}>
                {name(choice)}
              </Button>
            ))
          )}
        </form>
      )}
      {run.questionCount > 1 && (
        <p className="muted small">{plural(run.questionCount - 1, "more question")} after this one</p>
      )}
      <Problem error={answer.error} />
    </Notice>
  );
}
