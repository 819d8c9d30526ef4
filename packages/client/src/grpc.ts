import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { proxyFor } from "@baton/config/proxy";
import type { MessageSocket } from "@baton/link/streams";
import {
  type Credential,
  type Endpoint,
  encode,
  errorCodeTrailer,
  errorFromResponse,
  errorFromWire,
  limits,
  unreachable,
} from "@baton/protocol";
import {
  type ChannelOptions,
  Client,
  connectivityState,
  credentials,
  Metadata,
  type ServiceError,
  status,
  type VerifyOptions,
} from "@grpc/grpc-js";
import type { BulkConnection } from "./bulk.ts";
import type { CallOptions, Transport } from "./transport.ts";

type Codecs = [path: string, encode: (request: unknown) => Buffer, decode: (bytes: Buffer) => unknown];

function codecs({ grpcPath, requestType, responseType }: Endpoint): Codecs {
  const serialize = (request: unknown): Buffer => {
    const bytes = encode(requestType, request);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  };
  return [grpcPath, serialize, (bytes): unknown => responseType.decode(bytes)];
}

/** Has the channel dial `proxy`, and tunnel from there to `target`. */
function tunnelOptions({ username, password }: URL, target: string): ChannelOptions {
  const login = username ? { "grpc.http_connect_creds": decodeURIComponent(`${username}:${password}`) } : {};
  return { ...login, "grpc.http_connect_target": `dns:${target}`, "grpc.default_authority": target };
}

export class GrpcTransport implements Transport {
  readonly url: string;
  hasConnected = false;
  readonly #credential: Credential;
  readonly #client: Client;
  readonly #proxy?: URL;
  #bulk?: BulkConnection;

  constructor(credential: Credential) {
    this.url = credential.url;
    this.#credential = credential;
    const { protocol, hostname, port } = new URL(credential.url);
    const secure = protocol === "https:";
    const ca = credential.ca === undefined ? null : Buffer.from(credential.ca);
    const address = hostname.replace(/^\[|\]$/g, "");
    // The library would send an IP address as the TLS server name, which Node warns of or refuses.
    const unnamed = secure && isIP(address) ? { "grpc.ssl_target_name_override": "baton.invalid" } : {};
    const verify: VerifyOptions = {
      checkServerIdentity: (_, certificate) => checkServerIdentity(address, certificate),
    };
    const target = `${hostname}:${port || (secure ? 443 : 80)}`;
    const proxy = proxyFor(credential.url);
    this.#proxy = proxy;
    this.#client = new Client(
      proxy ? `${proxy.hostname}:${proxy.port || 80}` : target,
      secure ? credentials.createSsl(ca, null, null, verify) : credentials.createInsecure(),
      {
        ...unnamed,
        ...(proxy && tunnelOptions(proxy, target)),
        "grpc.max_receive_message_length": limits.maxMessageBytes,
        // HTTP/2's own 64 KiB would hold a replay or a backup to 1 MB/s from 60 ms away.
        "grpc-node.flow_control_window": limits.grpcWindowBytes,
        // Pings find a frozen coordinator, or a connection that died while the laptop slept.
        "grpc.keepalive_time_ms": 10_000,
        "grpc.keepalive_timeout_ms": 10_000,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 1000,
        // Baton retries by key. Channelz and the library's own retries cost time on every call.
        "grpc.enable_retries": 0,
        "grpc.enable_channelz": 0,
        // The library reads the environment by rules of its own, and files must go the same way as calls.
        "grpc.enable_http_proxy": 0,
        "grpc.service_config_disable_resolution": 1,
        "grpc.use_local_subchannel_pool": 1,
      },
    );
    this.#noteFirstConnection();
  }

  unary(endpoint: Endpoint, request: unknown, { signal, headers }: CallOptions): Promise<unknown> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const cancel = (): void => call.cancel();
      const call = this.#client.makeUnaryRequest(
        ...codecs(endpoint),
        request,
        this.#metadata(headers),
        (error, reply) => {
          signal?.removeEventListener("abort", cancel);
          if (error) reject(signal?.aborted ? signal.reason : this.#translate(error));
          else resolve(reply);
        },
      );
      signal?.addEventListener("abort", cancel);
    });
  }

  async *stream(endpoint: Endpoint, request: unknown, { signal, headers }: CallOptions): AsyncIterable<unknown> {
    signal?.throwIfAborted();
    const call = this.#client.makeServerStreamRequest(...codecs(endpoint), request, this.#metadata(headers));
    const cancel = (): void => call.cancel();
    // Cancelling emits an error after the reader has gone.
    call.on("error", () => {});
    signal?.addEventListener("abort", cancel);
    let ended = false;
    try {
      yield* call;
      ended = true;
    } catch (error) {
      throw signal?.aborted ? signal.reason : this.#translate(error as ServiceError);
    } finally {
      signal?.removeEventListener("abort", cancel);
      if (!ended) cancel();
    }
  }

  async post(path: string, body: Uint8Array): Promise<Uint8Array> {
    const { BulkConnection } = await import("./bulk.ts");
    this.#bulk ??= new BulkConnection(this.#credential, this.#proxy);
    return this.#bulk.post(path, body);
  }

  async connect(path: string): Promise<MessageSocket> {
    return (await import("./web-socket.ts")).connectWebSocket(this.#credential, path, this.#proxy);
  }

  close(): void {
    this.#client.close();
    this.#bulk?.close();
  }

  #metadata(headers: Record<string, string> = {}): Metadata {
    const metadata = new Metadata();
    metadata.set("authorization", `Bearer ${this.#credential.secret}`);
    for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
    return metadata;
  }

  #translate(error: ServiceError): Error {
    const [code] = error.metadata?.get(errorCodeTrailer) ?? [];
    if (code !== undefined) return errorFromWire(String(code), error.details);
    // The library gives a proxy's answer only in its text, and maps a 413 to UNKNOWN and a 404 to UNIMPLEMENTED.
    const [, httpStatus] = /^Received HTTP status code (\d+)/.exec(error.details) ?? [];
    if (httpStatus && error.code !== status.UNAVAILABLE) return errorFromResponse(Number(httpStatus), "");
    if (error.code === status.RESOURCE_EXHAUSTED) return errorFromWire("too_large", error.details);
    if (error.code === status.UNIMPLEMENTED) {
      return errorFromWire("invalid", `The coordinator at ${this.url} lacks this call. Upgrade it to this version.`);
    }
    return unreachable(this.url, error, this.#proxy);
  }

  #noteFirstConnection(): void {
    const channel = this.#client.getChannel();
    const state = channel.getConnectivityState(false);
    if (state === connectivityState.READY) this.hasConnected = true;
    else if (state !== connectivityState.SHUTDOWN) {
      channel.watchConnectivityState(state, Number.POSITIVE_INFINITY, () => this.#noteFirstConnection());
    }
  }
}
