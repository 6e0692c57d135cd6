import type { ICompare, IRequestOp } from "etcd3";
import type { Request } from "./members.js";

export function getMemo(key: Buffer): Request<string | null> {
  return async ({ kv }, call) => (await kv.range({ key }, call)).kvs[0]?.value.toString() ?? null;
}

/** Changes a memo if the holder's key is still there. A memo that expires has a lease of its own. */
export function setMemo(
  key: Buffer,
  value: string | null,
  keepFor: number | undefined,
  holder: Pick<ICompare, "key" | "create_revision">,
): Request<boolean> {
  return async ({ kv, leaseClient }, call) => {
    const expires = value !== null && keepFor !== undefined;
    const lease = expires ? (await leaseClient.leaseGrant({ TTL: Math.ceil(keepFor / 1000) }, call)).ID : "0";
    const change: IRequestOp =
      value === null
        ? { request_delete_range: { key } }
        : { request_put: { key, value: Buffer.from(value), lease } };
    const { succeeded, responses } = await kv.txn(
      {
        compare: [{ ...holder, target: "Create", result: "Equal" }],
        success: [{ request_range: { key } }, change],
      },
      call,
    );
    const unused = succeeded ? (responses[0]?.response_range.kvs[0]?.lease ?? "0") : lease;
    // If this fails, the empty lease runs out by itself.
    if (unused !== "0") await leaseClient.leaseRevoke({ ID: unused }, call).catch(() => {});
    return succeeded;
  };
}
