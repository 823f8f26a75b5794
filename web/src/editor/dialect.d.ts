declare module "virtual:dialect" {
  const globals: import("./words").Global[];
  export default globals;
}
