export { ChannelRunner } from "./runner.ts";
export { logInToTelegram } from "./telegram/api.ts";
export { logInToWeChat } from "./wechat/login.ts";
