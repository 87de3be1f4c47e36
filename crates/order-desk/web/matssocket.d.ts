/** What the page uses of the official client, so that it can be checked without that installed. */
declare module "matssocket" {
  interface Message {
    type: string;
    data: any;
  }

  export class MatsSocket {
    constructor(appName: string, appVersion: string, urls: string[]);
    readonly state: string;
    setCurrentAuthorization(credential: string): void;
    addConnectionEventListener(listener: () => void): void;
    addSessionClosedEventListener(listener: () => void): void;
    terminator(id: string, handler: (message: Message) => void): void;
    endpoint(id: string, handler: (message: Message) => Promise<unknown>): void;
    subscribe(topic: string, listener: (message: Message) => void): void;
    request(endpoint: string, traceId: string, payload: unknown): Promise<Message>;
    randomId(): string;
  }
}
