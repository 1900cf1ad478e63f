export const workloadCard = () => [];
