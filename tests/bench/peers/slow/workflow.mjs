import { proxyActivities } from "@temporalio/workflow";
import { inWindow } from "../steps.mjs";

export const script = (plan) => inWindow(plan, proxyActivities({ startToCloseTimeout: "5m" }).step);
